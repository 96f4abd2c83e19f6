"""What other packages need around the application's code. `routines.integrations` supplies it."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from threading import Semaphore
from typing import Any, NamedTuple, Protocol

from routines.signals import logger

# Set on the thread of an async job's plain function. It acquires a semaphore at no cost to the job's timeout.
wait_for_turn: ContextVar[Callable[[Semaphore], None]] = ContextVar("wait_for_turn")


class OnError(Protocol):
    def __call__(self, error: BaseException, *, is_final: bool) -> None:
        """Take an error of the job or of one of its items. It is final if nothing will be tried again."""


class JobWrapper(NamedTuple):
    """`wrap(module, name, tags)` is entered for each attempt, in a process that has imported `module`.

    It keeps its state in context variables, as attempts may interleave in one thread. It sees no exception:
    errors go to the function that it yields.
    """

    module: str
    wrap: Callable[[Any, str, dict[str, str]], AbstractContextManager[OnError]]
    is_set_up: Callable[[Any], bool] = bool  # Is given the module.

    @property
    def applies(self) -> bool:
        try:
            return self.module in sys.modules and self.is_set_up(sys.modules[self.module])
        except Exception:  # Entering it will meet the trouble again, and log it.
            return True


def job_tags(record: Mapping[str, Any]) -> dict[str, str]:
    fields = {"routine": "routine", "agent": "agent", "job": "id", "attempt": "attempt"}
    return {tag: str(record[field]) for tag, field in fields.items() if record.get(field)}


@contextmanager
def around_job(wrappers: Sequence[JobWrapper], name: str, tags: dict[str, str]) -> Iterator[OnError]:
    """Enter the wrappers that apply. One that fails is logged, and costs the job nothing."""
    stack = ExitStack()
    handlers: list[OnError] = []

    def on_error(error: BaseException, *, is_final: bool) -> None:
        for handler in handlers:
            _call_or_log(handler, error, is_final=is_final)

    def enter(wrapper: JobWrapper) -> None:
        handlers.append(stack.enter_context(wrapper.wrap(sys.modules[wrapper.module], name, tags)))

    for wrapper in wrappers:
        if wrapper.applies:
            _call_or_log(enter, wrapper)
    try:
        yield on_error
    finally:
        _call_or_log(stack.close)


def _call_or_log(function: Callable[..., object], *args: Any, **kwargs: Any) -> None:
    try:
        function(*args, **kwargs)
    except Exception:
        logger.warning("An integration failed, and the job goes on without it", exc_info=True)
