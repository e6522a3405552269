"""`cast` against ml_dtypes and apytypes."""

from functools import partial

import apytypes
import ml_dtypes
import numpy as np

import refmodel
from refmodel.numerics.rounding import DETERMINISTIC_MODES

from .timing import Effort, agree, compared, heading
from .workloads import ELEMENTS, floats


def casts(effort: Effort) -> None:
    values = floats(ELEMENTS, spread=20)
    for format, dtype in (("fp8e4m3", ml_dtypes.float8_e4m3fn), ("fp8e5m2", ml_dtypes.float8_e5m2)):
        heading(f"cast fp32 to {format}, 2^22", "refmodel", "ml_dtypes", "ratio")
        agree(refmodel.cast(values, format).tobytes() == values.astype(dtype).tobytes(), format)
        for mode in DETERMINISTIC_MODES:  # ml_dtypes has only nearest-even
            ours = partial(refmodel.cast, values, format, rounding=mode)
            compared(mode, *effort.fastest(ours, partial(values.astype, dtype)))

    heading("cast fp32 to fixed16.8, 2^22", "refmodel", "apytypes", "ratio")
    theirs = partial(apytypes.APyFixedArray.from_array, values, int_bits=8, frac_bits=8)
    # apytypes rounds ties away from zero, and wraps.
    ours = partial(refmodel.cast, values, "fixed16.8", rounding="nearest_away", overflow="wrap")
    agree(np.array_equal(ours() / 256, theirs().to_numpy()), "fixed16.8")
    compared("nearest_away, wrapping", *effort.fastest(ours, theirs))
    compared("nearest_even, saturating", *effort.fastest(partial(refmodel.cast, values, "fixed16.8"), theirs))
