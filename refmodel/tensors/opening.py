"""Opening a tensor file, and the distinct ways in which it can be wrong."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from ..errors import BadFile

PathLike = str | os.PathLike[str]


class FileNotFound(BadFile):
    """There is no such file."""


class InputOutputError(BadFile):
    """The file exists, or should be written, and the system will not allow it."""


class BadHeader(BadFile):
    """A `.npy` file does not start as one must."""


class BadSyntax(BadFile):
    """A hex file has something that `$readmemh` does not define."""


class SizeMismatch(BadFile):
    """There are too few or too many elements, or they have another shape."""


class TypeMismatch(BadFile):
    """The file's type, or one of its values, does not belong to the format asked for."""


class UnsupportedType(BadFile):
    """The file holds something that no tensor does, such as text or objects."""


@contextmanager
def open_for_reading(path: PathLike) -> Iterator[BinaryIO]:
    """Open a regular file. A pipe or device is refused, because reading one may never end."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputOutputError(f"{path}: not a regular file")
        with open(path, "rb") as file:
            yield file
    except FileNotFoundError:
        raise FileNotFound(f"{path}: no such file") from None
    except OSError as error:
        raise InputOutputError(f"{path}: {error.strerror}") from None
    except MemoryError:
        raise InputOutputError(f"{path}: there is not enough memory to read it") from None


def size_of(file: BinaryIO) -> int:
    """The number of bytes from the current position to the end."""
    start = file.tell()
    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    return size


def read_text(file: BinaryIO, name: str) -> str:
    """A comment may be in any 8-bit encoding, as a simulator's copy of a path or a date often is."""
    content = file.read()
    # PowerShell's redirection writes UTF-16, always with a BOM.
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        if b"\0" not in content:
            return content.decode("utf-8-sig", "replace")
        raise BadSyntax(f"{name}: not text at byte {error.start:,}; save it as ASCII or UTF-8") from None
