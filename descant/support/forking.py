"""What a forked process needs, since it has none of its parent's other threads."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from threading import RLock
from weakref import WeakSet


def after_fork(repair: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


class OwnLock:
    """A lock that is free in a forked process. The work that it guarded is done again there."""

    def __init__(self) -> None:
        self.held = RLock()
        _locks.add(self)

    def __reduce__(self) -> tuple[type["OwnLock"], tuple[()]]:
        return OwnLock, ()


_locks = WeakSet[OwnLock]()


def _free_locks() -> None:
    for lock in _locks:
        lock.held = RLock()
    if sys.version_info >= (3, 12):
        return
    # Before Python 3.12, a cached property has one lock for all instances.
    modules = (x for name, x in [*sys.modules.items()] if name.startswith(("descant.", "xdsl.")))
    classes = {x for module in modules for x in vars(module).values() if isinstance(x, type)}
    for member in (x for each in classes for x in vars(each).values()):
        if isinstance(member, cached_property):
            member.lock = RLock()  # pyright: ignore[reportAttributeAccessIssue]


after_fork(_free_locks)
