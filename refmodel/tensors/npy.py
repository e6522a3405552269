"""Reading and writing `.npy` files. Nothing is unpickled, and nothing is allocated on a header's word."""

import ast
import io
import math
import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..errors import BadFile
from ..limits import check_tensor_size
from ..numerics.arrays import Array, Shape, raw_bits

LONGEST_HEADER = 65535


class FileNotFound(BadFile):
    pass


class FileUnreadable(BadFile):
    pass


class BadHeader(BadFile):
    pass


class SizeMismatch(BadFile):
    pass


class TypeMismatch(BadFile):
    pass


class UnsupportedType(BadFile):
    pass


def read_npy(path: str | os.PathLike[str]) -> Array:
    """The array as the file has it. ml_dtypes' types, which NumPy cannot name, come back as bit patterns."""
    try:
        with open(path, "rb") as file:
            return read_npy_stream(file, str(path))
    except FileNotFoundError:
        raise FileNotFound(f"{path}: no such file") from None
    except OSError as error:
        raise FileUnreadable(f"{path}: {error.strerror}") from None


def read_npy_stream(file: BinaryIO, name: str) -> Array:
    dtype, shape, fortran_order = _read_header(file, name)
    start = file.tell()
    held, needed = file.seek(0, io.SEEK_END) - start, math.prod(shape) * dtype.itemsize
    if held != needed:
        raise SizeMismatch(f"{name}: the header's shape {shape} needs {needed:,} bytes of data, but there are {held:,}")
    check_tensor_size(shape, dtype.itemsize, name)
    file.seek(start)
    return np.frombuffer(file.read(needed), dtype).reshape(shape, order="F" if fortran_order else "C")


def npy_bytes(values: Array) -> bytes:
    """A file that NumPy alone can load: ml_dtypes' types are stored as unsigned bit patterns."""
    if values.dtype.type.__module__ == "ml_dtypes":
        values = raw_bits(values)
    buffer = io.BytesIO()
    np.save(buffer, np.asarray(values, values.dtype.newbyteorder("<"), order="C"), allow_pickle=False)
    return buffer.getvalue()


def write_npy(path: str | os.PathLike[str], values: Array) -> None:
    try:
        Path(path).write_bytes(npy_bytes(np.asarray(values)))
    except OSError as error:
        raise FileUnreadable(f"{path}: cannot write: {error.strerror}") from None


def _read_header(file: BinaryIO, name: str) -> tuple[np.dtype[Any], Shape, bool]:
    """NumPy's own parser is not used because it rejects `<f1`, which ml_dtypes writes for E5M2."""
    magic = file.read(8)
    if len(magic) < 8 or magic[:6] != b"\x93NUMPY":
        raise BadHeader(f"{name}: not a .npy file" if magic else f"{name}: the file is empty")
    if magic[6] not in (1, 2, 3):
        raise BadHeader(f"{name}: .npy version {magic[6]} is newer than the versions 1 to 3 that can be read")
    length = int.from_bytes(file.read(2 if magic[6] == 1 else 4), "little")
    try:
        header = ast.literal_eval(file.read(min(length, LONGEST_HEADER)).decode())
        description, shape, fortran_order = (header["descr"], tuple(header["shape"]), bool(header["fortran_order"]))
        if len(shape) > 64 or not all(type(size) is int and 0 <= size < 2**63 for size in shape):
            raise ValueError("its shape is not a list of sizes")
        raw = isinstance(description, str) and description[1:] in ("f1", "V1", "V2")
        dtype = np.dtype(f"<u{description[2]}") if raw else np.lib.format.descr_to_dtype(description)
    except (ValueError, SyntaxError, KeyError, TypeError, MemoryError, RecursionError) as error:
        raise BadHeader(f"{name}: the .npy header is damaged ({error})") from None
    if dtype.hasobject:
        raise UnsupportedType(f"{name}: holds pickled Python objects, which are never loaded")
    if dtype.kind not in "biuf" and not dtype.names:
        raise UnsupportedType(f"{name}: holds {dtype}, which is not a tensor's type")
    return dtype, shape, fortran_order
