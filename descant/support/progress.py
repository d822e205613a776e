"""Long work reports its progress here; the command line decides whether to show it."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

_T = TypeVar("_T")

Listener = Callable[[str, int, int | None, str], None]

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(task: str, done: int, total: int | None, note: str = "") -> None:
    """The task is over once `done` reaches `total`."""
    if (notify := listener.get()) is not None:
        notify(task, done, total, note)


@contextmanager
def working(task: str) -> Generator[None]:
    """Around work whose length is not known."""
    report(task, 0, None)
    try:
        yield
    finally:
        report(task, 0, 0)


def tracked(task: str, items: Sequence[_T]) -> Iterator[_T]:
    """The items, with a report as each is done."""
    for done, item in enumerate(items, 1):
        yield item
        report(task, done, len(items))
