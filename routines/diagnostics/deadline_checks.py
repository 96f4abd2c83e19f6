"""The check on deadlines."""

from itertools import chain, islice
from shlex import quote

from routines.definitions.overdue import earlier_late, in_words, latest_late
from routines.diagnostics.owed_stories import advice_for_then
from routines.diagnostics.survey import Finding, Survey
from routines.store.vitals import SAMPLE

_MOST_NAMED = 3


def deadlines(survey: Survey) -> Finding:
    """It looks at the records itself, so it waits for a beat only to notice that an agent is back."""
    store = survey.store
    suspects = chain(
        islice(store.deadlines.overdue_routines(), SAMPLE), store.deadlines.due(survey.now, SAMPLE)
    )
    found = ((id, latest_late(store, survey.catalog, id, survey.now)) for id in dict.fromkeys(suspects))
    late = list(islice(((id, account) for id, account in found if account), _MOST_NAMED))
    others = store.deadlines.overdue_count() - (len(late) if len(late) == _MOST_NAMED else SAMPLE)
    lines = []
    for id, account in late:
        lines.append(f"{id} is past its deadline: {in_words(account)}.")
        if earlier := earlier_late(store, survey.catalog, id, account.slot):
            lines.append(earlier)
    if others > 0:
        lines.append(f"Routines that are past theirs too: up to {others:,}.")
    if not lines:
        return Finding("ok", "No slot is past its deadline.")
    id = quote(late[0][0]) if late else "ID"
    mend = f"See `routines missing {id}`. Backfill or retry them"
    if late and (then := late[0][1].then) and not late[0][1].debts:
        mend = advice_for_then(late[0][0], late[0][1].slot, then)
    elif late and not late[0][1].is_whole:
        mend = f"The records cannot tell who was owed. See `routines why {id}`"
    return Finding(
        "failure",
        " ".join(lines),
        f"{mend}, or give up all its late slots: `routines waive {id} --note TEXT`.",
    )
