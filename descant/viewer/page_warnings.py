"""Collects warnings to show on the page too, since its reader may not have seen the command."""

import warnings
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from descant.support.errors import DescantWarning, blaming, warn
from descant.support.files import PathLike


class PageWarnings(list[str]):
    @contextmanager
    def about(self, file: PathLike | None) -> Generator[None]:
        """Name the file in each error and warning."""
        with blaming(file), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DescantWarning)
            yield
        for each in caught:
            self.append(f"{Path(file or '').name}: {each.message}")
            warn(f"{file}: {each.message}")
