"""Runs a flow's steps in order, with a checkpoint after each."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from routines.definitions.steps import Step
from routines.errors import InvalidInput, PermanentError
from routines.model.checks import error_text, from_json, to_json
from routines.model.limits import LARGEST_ITEMS
from routines.model.masking import secret_fields
from routines.model.outcomes import Skip, Snooze
from routines.model.states import State
from routines.store.link import read_object
from routines.worker.attempt import Attempt
from routines.worker.each import gather
from routines.worker.shutdown import is_shutting_down


def is_async_flow(attempt: Attempt) -> bool:
    known = attempt.catalog.registry.steps
    if not any(step.is_async for step in known.values()):
        return False
    steps = (_progress(attempt) or {}).get("steps", ())
    return any(known[step["use"]].is_async for step in steps if step["use"] in known)


def _progress(attempt: Attempt) -> dict[str, Any] | None:
    """A later attempt goes on with the steps that the first began with, whatever has been saved since."""
    saved = dict(from_json(attempt.progress or "{}"))
    if "steps" in saved and "inherited" not in attempt.record:
        return saved
    progress: dict[str, Any] = {"done": [], "marks": [], "items": [], **saved}
    if attempt.flow and "steps" in (read_object(attempt.flow) or ()):
        steps, done = from_json(attempt.flow)["steps"], len(progress["done"])
        # A retry takes up a fix to the steps that are still to run.
        if not done or (len(steps) > done and steps[:done] == saved["steps"][:done]):
            progress["steps"] = steps
    return progress if "steps" in progress else None


async def run_flow(attempt: Attempt) -> None:
    if not (progress := _progress(attempt)):
        attempt.finish(State.REFUSED, reason="the flow is missing from the store, or cannot be read")
        return
    steps, items = progress["steps"], progress["items"]
    attempt.steps, attempt.marks = progress["done"], set(progress["marks"])
    # It grows with each step's items, so that a line is masked with all that is known when it is saved.
    attempt.parameters = given = [steps, *secret_fields(items)]
    if any(len(step) > 1 for step in steps):
        attempt.note().keep_arguments(steps)
    if "memory" in progress:  # As the finished steps left it.
        attempt.memory = progress["memory"]
    remaining = steps[len(attempt.steps) :]
    for step in remaining:
        if lack := _lack(attempt.catalog.registry.steps, step):
            attempt.wait_for_other_worker(lack)
            return

    for step in remaining:
        is_last = len(attempt.steps) == len(steps) - 1
        text = await _run_step(attempt, step, items, is_last, partial(_save_before, attempt, steps, items))
        if attempt.outcome:  # It waits for its children.
            return
        if is_last or not (text or _is_parallel(attempt, step, steps[len(attempt.steps)])):
            break
        text = text or "[]"
        is_saved = await attempt.checkpoint(_checkpoint(attempt, steps, attempt.steps, text))
        items = from_json(text)  # The next step gets the same values whether or not it is resumed.
        given += secret_fields(items)
        if attempt.is_overdue:
            raise attempt.timeout_error()
        if is_saved and is_shutting_down():
            attempt.give_back()
            return
    is_empty = any(done.get("items") == 0 for done in attempt.steps[: len(steps) - 1])
    attempt.succeed(seen=list(attempt.marks) or None, empty=is_empty or None)


def _is_parallel(attempt: Attempt, *steps: Mapping[str, Any]) -> bool:
    """No items end a flow, except on the way to the step that gathers a parallel one's results."""
    return any(attempt.catalog.registry.steps[step["use"]].is_each for step in steps)


async def run_item(attempt: Attempt) -> None:
    """Run a parallel step for one item."""
    texts = [text for text in attempt.each or () if text]
    if len(texts) < 2:
        raise PermanentError("its item is missing from the store")
    described, item = map(from_json, texts)
    given, attempt.job.step = described["given"], described["position"]
    if lack := _lack(attempt.catalog.registry.steps, given):
        attempt.wait_for_other_worker(lack)
        return
    attempt.parameters = [given, *secret_fields([item])]
    try:
        result = _as_items(given["use"], await _call_step(attempt, given, item), is_last=False)
        attempt.succeed(gave=to_json("items", result, LARGEST_ITEMS) if result else "[]")
    except InvalidInput as error:
        attempt.note().keep_arguments(item)
        raise PermanentError(str(error)) from error
    except Exception:
        attempt.note().keep_arguments(item)
        raise


def _checkpoint(attempt: Attempt, steps: list[Any], done: list[Any], items: str) -> str:
    saved = {"steps": steps, "done": done, "marks": list(attempt.marks)}
    head = to_json(
        "steps", saved | ({"memory": attempt.memory} if attempt.uses_memory else {}), LARGEST_ITEMS
    )
    return f'{head[:-1]},"items":{items}}}'


async def _save_before(attempt: Attempt, steps: list[Any], items: list[Any]) -> bool:
    """Save a checkpoint from which the running step begins again."""
    text = _checkpoint(attempt, steps, attempt.steps[:-1], to_json("items", items, LARGEST_ITEMS))
    return await attempt.checkpoint(text, keeps_results=True)


def _lack(known: Mapping[str, Step], given: Mapping[str, Any]) -> str | None:
    """Say what this worker's code lacks for a step. The code that saved the flow had it."""
    name = given["use"]
    if name not in known:
        return f"unknown step: {name}"
    unknown = known[name].unknown(given.keys() - {"use"})
    return f"unknown parameter: {unknown[0]} of the step {name}" if unknown else None


async def _run_step(
    attempt: Attempt,
    given: Mapping[str, Any],
    items: list[Any],
    is_last: bool,
    save: Callable[[], Awaitable[bool]],
) -> str | None:
    """Run one step, and return as JSON the items that the next is to get, if any."""
    step = attempt.catalog.registry.steps[given["use"]]
    attempt.job.step = len(attempt.steps)
    outcome: dict[str, Any] = {"name": step.name, "state": State.FAILED}
    attempt.steps.append(outcome)
    attempt.note().keep_step(step.name)
    began = attempt.elapsed
    try:
        if not step.is_each:
            result = await _call_step(attempt, given, items)
        elif (result := await gather(attempt, given, items, save)) is None:
            return None
        elif items:  # It began as the flow stopped to wait.
            began -= attempt.started - attempt.record.get("fanned_at", attempt.started)
        if is_last and result is not None:
            attempt.note().keep_result(result)
        result = _as_items(step.name, result, is_last)
        text = to_json("items", result, LARGEST_ITEMS) if result and not is_last else None
    except Skip:
        outcome["state"] = State.SKIPPED
        raise
    except Snooze:
        attempt.steps.pop()
        raise
    except BaseException as error:
        outcome["state"] = State.FAILED
        outcome["error"] = error_text(attempt.interruption or error, attempt.parameters)
        if isinstance(error, InvalidInput):
            raise PermanentError(str(error)) from error
        raise
    finally:
        outcome["ms"] = attempt.elapsed - began
    attempt.note().keep_step(None)
    outcome.update(state=State.SUCCEEDED, items=len(result))
    return text


async def _call_step(attempt: Attempt, given: Mapping[str, Any], value: object) -> Any:
    parameters = dict(given)
    step = attempt.catalog.registry.steps[parameters.pop("use")]
    result = await attempt.call(step.function, attempt.job, value, **step.arguments(parameters))
    if isinstance(result, AsyncIterable):
        return await attempt.call(_collect, result)
    return (
        await attempt.call(list, result) if isinstance(result, Iterator) else result
    )  # Its body has yet to run.


async def _collect(items: AsyncIterable[Any]) -> list[Any]:
    return [item async for item in items]


def _as_items(name: str, result: object, is_last: bool) -> list[Any]:
    if isinstance(result, Iterable) and not isinstance(result, str | bytes | Mapping):
        return list(result)
    if result is None or is_last:
        return []
    raise PermanentError(
        f"the step {name!r} must return a list of items or None, not {type(result).__name__}"
    )
