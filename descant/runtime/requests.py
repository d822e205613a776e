"""A request to a host."""

from collections.abc import Callable
from concurrent.futures import Future

from descant.support.arrays import Array
from descant.support.errors import DescantError


class QueueFull(DescantError):
    """The host has as many requests waiting as it may."""


class Request(Future[dict[str, Array]]):
    """A future of the outputs by name. One that is still queued can be cancelled."""

    def __init__(self, id: int):
        super().__init__()
        self.id = id
        """It rises with each request to the host."""
        self.on_cancel: Callable[[], None] = lambda: None

    def cancel(self) -> bool:
        if is_cancelled := super().cancel():
            self.on_cancel()
        return is_cancelled
