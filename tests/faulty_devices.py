"""Faulty devices in plain NumPy. They share no code with the engine or with the fault catalogue."""

import numpy as np


def _wide(case, *names):
    return [np.asarray(case.inputs[name]).astype(np.int64) for name in names]


def wrap(values, bits):
    return (values + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def rescale(case, rounding="ties_up", saturates=True, input_zero=True, multiplier_mask=-1):
    """Signed RESCALE with SINGLE_ROUND. The defaults are the right behaviour."""
    values, multiplier, shift, before, after = _wide(case, "input", "multiplier", "shift", "input_zp", "output_zp")
    product = (values - before * input_zero) * (multiplier & multiplier_mask)
    floor, rest, half = product >> shift, product % (1 << shift), 1 << (shift - 1)
    steps = {
        "ties_up": rest >= half,
        "ties_even": (rest > half) | (rest == half) & (floor % 2 == 1),
        "floor": 0,
        "toward_zero": (rest > 0) & (product < 0),
        "twice": rest + np.where(shift > 31, np.where(product < 0, -(2**30), 2**30), 0) >= half,
    }
    total, limits = floor + steps[rounding] + after, np.iinfo(case.dtypes["output"])
    return (np.clip(total, limits.min, limits.max) if saturates else total).astype(limits.dtype)


def matmul(case, bits=32, second_zero=True):
    first, second, first_zp, second_zp = _wide(case, "A", "B", "A_zp", "B_zp")
    return wrap((first - first_zp) @ (second - second_zp * second_zero), bits).astype(np.int32)


def conv2d(case, pad_value=None):
    """int8 only. Padding should hold the input's zero point."""
    values, weights, bias, zero, weight_zero = _wide(case, "input", "weight", "bias", "input_zp", "weight_zp")
    top, bottom, left, right = case.attrs["pad"]
    fill = zero[0] if pad_value is None else pad_value
    padded = np.pad(values, ((0, 0), (top, bottom), (left, right), (0, 0)), constant_values=fill) - zero
    (down, across), (gap_down, gap_across) = case.attrs["stride"], case.attrs["dilation"]
    spans = (weights.shape[1] - 1) * gap_down + 1, (weights.shape[2] - 1) * gap_across + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (1, 2))
    windows = windows[:, ::down, ::across, :, ::gap_down, ::gap_across]
    return (np.einsum("nhwcyx,oyxc->nhwo", windows, weights - weight_zero) + bias).astype(np.int32)


def add(case):
    with np.errstate(all="ignore"):
        return case.inputs["input1"] + case.inputs["input2"]


def widen_flushing(case):
    """CAST from fp8e5m2 to fp32."""
    values = case.inputs["input"].astype(np.float32)
    return np.where(np.abs(values) < 2.0**-14, np.copysign(0, values), values)


def two_bugs(case):
    """RESCALE truncates, and MATMUL has a 24-bit accumulator."""
    return {"output": rescale(case, "floor") if case.op == "rescale" else matmul(case, bits=24)}
