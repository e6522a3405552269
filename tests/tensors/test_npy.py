"""`.npy` files as NumPy, ml_dtypes and Arm's tools write them, and damaged ones."""

import io
import os
from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refmodel.errors import RefmodelError
from refmodel.numerics.encoding import encode, every_value
from refmodel.tensors.files import read_tensor
from refmodel.tensors.npy import npy_bytes, read_npy, write_npy
from refmodel.tensors.opening import (
    BadHeader,
    FileNotFound,
    InputOutputError,
    SizeMismatch,
    TypeMismatch,
    UnsupportedType,
)

TYPES = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)), "f2", "f4", "f8"]


@pytest.fixture
def saved(tmp_path):
    def saved(array, version=None):
        with (tmp_path / "a.npy").open("wb") as file:
            np.lib.format.write_array(file, np.asanyarray(array), version)
        return tmp_path / "a.npy"

    return saved


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


@pytest.mark.parametrize("dtype", TYPES)
def test_each_type_is_read_in_any_order_and_version_and_written_for_numpy(saved, tmp_path, dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    layouts = (values, values.astype(values.dtype.newbyteorder(">")), np.asfortranarray(values))
    for array, version in zip(layouts, [(1, 0), (2, 0), (3, 0)], strict=True):
        np.testing.assert_array_equal(read_tensor(saved(array, version)), values, strict=True)
        write_npy(tmp_path / "b.npy", array)
        np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), values, strict=True)


@pytest.mark.parametrize("format", ["bf16", "fp8e4m3", "fp8e5m2", "fp6e2m3", "fp4e2m1", "e8m0"])
def test_every_code_is_read_from_ml_dtypes_header_patterns_or_a_wider_float(saved, format):
    values = every_value(format)
    codes = encode(values, format)
    for array in (values, codes, codes.view(f"i{codes.itemsize}"), codes.view(f"V{codes.itemsize}")):
        assert read_tensor(saved(array), format).tobytes() == values.tobytes()
    with np.errstate(invalid="ignore"):
        numbers = values[values == values]
    assert (
        read_tensor(saved(numbers.astype(">f4" if format != "bf16" else "f4")), format).tobytes() == numbers.tobytes()
    )


@pytest.mark.parametrize(
    ("array", "format", "shape", "values"),
    [
        (np.int32([-128, 127]), "int8", None, [-128, 127]),
        (np.int8([-8, 7]), "int4", None, [-8, 7]),
        (np.array([-8, 7], ml_dtypes.int4), "int4", None, [-8, 7]),
        (np.int64([-(2**47)]), "int48", None, [-(2**47)]),
        (np.int16([-3]), "int32", None, [-3]),
        (np.int8([0, 1]), "bool", None, [False, True]),
        (np.int32([1, 2, 3, 4]), "int32", (2, 2), [[1, 2], [3, 4]]),
        (np.int32([5]), "int8", (), 5),
        (np.float64(1.5), "fp16", (1, 1), [[1.5]]),
    ],
)
def test_values_that_fit_are_read_from_another_type_or_a_flat_file(saved, array, format, shape, values):
    assert read_tensor(saved(array), format, shape).tolist() == values


@pytest.mark.parametrize(
    ("array", "format", "shape", "error", "message"),
    [
        (np.int32([[0, 128]]), "int8", None, TypeMismatch, r"element \[0, 1\] is 128, which int8 cannot"),
        (np.uint8([200]), "int8", None, TypeMismatch, "is 200"),
        (np.int8([8]), "int4", None, TypeMismatch, "is 8"),
        (np.int64([2**47]), "int48", None, TypeMismatch, "int48 cannot"),
        (np.int8([2]), "bool", None, TypeMismatch, "bool cannot"),
        (np.uint8([16]), "fp4e2m1", None, TypeMismatch, "is 16"),
        (np.float32([1 + 2**-8]), "bf16", None, TypeMismatch, "bf16 cannot"),
        (np.float32([np.inf]), "fp8e4m3", None, TypeMismatch, "is inf"),
        (np.float32([1]), "int32", None, TypeMismatch, "holds float32, not int32"),
        (np.int32([1]), "fp32", None, TypeMismatch, "holds int32, not fp32"),
        (np.array([1], ml_dtypes.bfloat16), "int16", None, TypeMismatch, "holds bf16, not int16"),
        (np.array([2**20], ml_dtypes.bfloat16), "fp16", None, TypeMismatch, "fp16 cannot"),
        (np.array([1], ml_dtypes.float8_e4m3fn), None, None, TypeMismatch, "does not say of which format"),
        (np.zeros((3, 2), np.int8), "int8", (2, 3), SizeMismatch, r"has shape \(3, 2\), not \(2, 3\)"),
        (np.zeros(5, np.int8), "int8", (2, 3), SizeMismatch, "flat with 6"),
        (np.array(["a"]), "int8", None, UnsupportedType, "not a tensor's type"),
        (np.complex64([1]), "fp32", None, UnsupportedType, "complex64"),
        (np.zeros(1, "i1,i1"), "int8", None, UnsupportedType, "records"),
    ],
)
def test_each_mismatch_has_its_own_error(saved, array, format, shape, error, message):
    with pytest.raises(error, match=rf"a\.npy.*{message}"):
        read_tensor(saved(array), format, shape)


def test_a_signless_integer_may_have_either_sign(saved):
    assert read_tensor(saved(np.int8([-1])), "uint8", signless=True).tolist() == [255]


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickle_is_never_loaded(saved, tmp_path):
    with pytest.raises(UnsupportedType, match="never loaded"):
        read_npy(saved(np.array([Planted(tmp_path / "ran")])))
    assert not (tmp_path / "ran").exists()


GOOD = npy_bytes(np.arange(6, dtype=np.int16).reshape(2, 3))


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"", BadHeader),
        (b"PK\3\4 an .npz", BadHeader),
        (GOOD[:40], BadHeader),
        (GOOD[:6] + b"\4" + GOOD[7:], BadHeader),
        (GOOD[:-1], SizeMismatch),
        (GOOD + b"\0", SizeMismatch),
        (GOOD.replace(b"(2, 3)", b"(-2,3)"), BadHeader),
        (GOOD.replace(b"False", b"'no' "), BadHeader),
        (with_header("[" * 5000), BadHeader),
        (with_header(f"{{'descr':'<i2','fortran_order':False,'shape':({'9' * 4000},{'9' * 4000})}}"), SizeMismatch),
        (with_header(f"{{'descr':'<i2','fortran_order':False,'shape':(0,{2**70})}}"), RefmodelError),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_damaged_file_is_refused(tmp_path, data, error):
    (tmp_path / "a.npy").write_bytes(data)
    with pytest.raises(error, match=r"a\.npy"):
        read_npy(tmp_path / "a.npy")


def test_what_is_not_a_file_is_refused(tmp_path):
    with pytest.raises(FileNotFound):
        read_npy(tmp_path / "absent.npy")
    os.mkfifo(tmp_path / "pipe.npy")
    for path in (tmp_path, tmp_path / "pipe.npy"):
        with pytest.raises(InputOutputError, match="not a regular file"):
            read_npy(path)
    with pytest.raises(InputOutputError, match="cannot write"):
        write_npy(tmp_path / "absent" / "a.npy", [1])
    with pytest.raises(UnsupportedType):
        write_npy(tmp_path / "a.npy", ["text"])


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 72), st.sampled_from(b"\0\1\xff 0129,()[]'<>|ufVO\\")), max_size=3))
def test_an_altered_file_is_refused_or_read_as_numpy_reads_it(tmp_path_factory, changes):
    data = bytearray(GOOD)
    for position, byte in changes:
        data[position] = byte
    path = tmp_path_factory.getbasetemp() / "altered.npy"
    path.write_bytes(data)
    try:
        values = read_npy(path)
    except RefmodelError:
        assert data != GOOD
        return
    with suppress(ValueError):  # NumPy refuses a few harmless changes, such as to the minor version
        theirs = np.load(io.BytesIO(data))
        assert (values.shape, values.tobytes()) == (theirs.shape, theirs.tobytes())
