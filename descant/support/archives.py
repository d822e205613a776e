"""What the readers of zip files share."""

import lzma
import zipfile
import zlib

from descant.support.errors import DescantError

ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def check_unpacked_size(archive: zipfile.ZipFile, most_bytes: int) -> None:
    """`zipfile` stops at the size that an entry declares, so the directory can be trusted."""
    if (size := sum(entry.file_size for entry in archive.infolist())) > most_bytes:
        raise DescantError(f"it unpacks to {size:,} bytes, over the limit of {most_bytes:,}")
