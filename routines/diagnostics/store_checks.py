"""Checks on what Redis holds, and on how it is set up to keep it."""

from routines.diagnostics.survey import Finding, Survey
from routines.model.words import counted, some, span

RECONCILE = "`routines flows reconcile-schedules` lists them, and `--apply` repairs them."
LOSS_FAILS_FOR = 3_600_000
_NEARLY_FULL = 0.9


def coverage(survey: Survey) -> Finding:
    sizes = survey.store.vitals.sizes()
    gaps = {
        "routine": (sizes.routines - sizes.timers, "without a timer"),
        "timer": (sizes.timers - sizes.routines, "without a routine"),
        "flow": (sizes.flows - max(sizes.routines - sizes.code, 0), "without a routine"),
    }
    found = [f"{counted(count, noun)} {lack}" for noun, (count, lack) in gaps.items() if count > 0]
    if sizes.invalid:
        examples = (f"{id} ({problem})" for id, problem in survey.store.vitals.some_invalid().items())
        found.append(f"{counted(sizes.invalid, 'invalid routine')}: {some(examples, sizes.invalid)}")
    if found:
        return Finding("failure", f"{'; '.join(found)}.", RECONCILE)
    return Finding("ok", f"{counted(sizes.routines, 'routine')}, and as many timers.")


def data(survey: Survey) -> Finding:
    losses = sorted(survey.store.upkeep.damage().items(), key=lambda loss: -loss[1])
    if not losses:
        return Finding("ok", "No loss of data has been seen.")
    return Finding(
        "failure" if survey.now - losses[0][1] < LOSS_FAILS_FOR else "advice",
        some((f"{span(survey.now - moment)} ago, {what}." for what, moment in losses), separator=" "),
        "Restore what is missing (`routines import`, `routines flows apply`), "
        "then clear this with `routines flows reconcile-schedules --apply`.",
    )


def persistence(survey: Survey) -> Finding:
    server = survey.server
    advice = "Set `appendonly yes` in Redis."
    if "aof_enabled" not in server:
        return Finding("advice", "Redis does not say whether it keeps its data on disk.", advice)
    if "err" in (server.get("aof_last_write_status"), server.get("rdb_last_bgsave_status")):
        return Finding("advice", "Redis's last write to disk failed.", "Check its disk and its log.")
    if server["aof_enabled"] != "1":
        message = "Redis has no append-only file, so a crash loses all that is newer than its last snapshot."
        return Finding("advice", message, advice)
    return Finding("ok", "Redis keeps an append-only file.")


def eviction(survey: Survey) -> Finding:
    server = survey.server
    policy, advice = server.get("maxmemory_policy"), "Set `maxmemory-policy noeviction` in Redis."
    if policy is None:
        return Finding("advice", "Redis does not say what its eviction policy is.", advice)
    if policy.startswith("allkeys"):
        evicted = counted(int(server.get("evicted_keys", 0)), "key")
        message = (
            f"Under the policy {policy}, a full Redis deletes timers and jobs ({evicted} evicted so far)."
        )
        return Finding("advice", message, advice)
    used, limit = int(server.get("used_memory", 0)), int(server.get("maxmemory", 0))
    if limit and used > _NEARLY_FULL * limit:
        message = (
            f"Redis uses {used / limit:.0%} of its memory limit, and nothing is scheduled once it is full."
        )
        return Finding(
            "advice",
            message,
            "Raise `maxmemory`. Job records have given way already, so look at queues and backlogs.",
        )
    return Finding("ok", f"The policy {policy} never evicts timers or jobs.")
