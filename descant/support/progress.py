"""Long work reports its progress here; the command line decides whether to show it."""

from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[str, int, int | None, str], None]

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(task: str, done: int, total: int | None, note: str = "") -> None:
    if (notify := listener.get()) is not None:
        notify(task, done, total, note)
