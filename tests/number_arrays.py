"""Between arrays and plain Python numbers, for tests that compare the two."""

import ml_dtypes
import numpy as np

TYPES = {
    "bool": np.bool_,
    "int4": np.int8,
    "int48": np.int64,
    "fp64": np.float64,
    "fp32": np.float32,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8e4m3": ml_dtypes.float8_e4m3fn,
    "fp8e5m2": ml_dtypes.float8_e5m2,
}


def array_of(values, format):
    """An array of values that the format holds exactly."""
    with np.errstate(all="ignore"):
        wide = np.array(values, np.float64 if "f" in format else object)
        return wide.astype(TYPES.get(format, format))


def from_codes(codes, format):
    dtype = np.dtype(TYPES[format])
    return np.array(codes, f"u{dtype.itemsize}").view(dtype)


def plain(array):
    """The same shape, with Python ints, bools or floats as elements."""
    with np.errstate(invalid="ignore"):
        return (array if array.dtype.kind in "biuO" else array.astype(np.float64)).astype(object)


def numbers(array):
    return plain(array).reshape(-1).tolist()


def assert_same(actual, expected, inputs=None, note=""):
    """`expected` lists the elements in order. Zeros must agree in sign, and any NaN matches any other."""
    assert actual.size == len(expected), note
    if actual.dtype.kind in "biu":
        same = np.array(numbers(actual), object) == np.array(expected, object)
    else:
        with np.errstate(invalid="ignore"):
            got, wanted = actual.astype(np.float64).reshape(-1), np.array(expected, np.float64)
        same = (got.view(np.uint64) == wanted.view(np.uint64)) | (np.isnan(got) & np.isnan(wanted))
    wrong = [
        f"{f'[{at}]' if inputs is None else repr(inputs[at])} gave {numbers(actual)[at]!r}, not {expected[at]!r}"
        for at in np.flatnonzero(~same)[:3]
    ]
    assert not wrong, f"{note}: {np.count_nonzero(~same)} of {actual.size} differ; {'; '.join(wrong)}"
