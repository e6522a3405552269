"""Softmax as a custom operator: its arithmetic, its accuracy rule, a recipe, and two devices to judge.

refmodel generate standard --load examples/softmax.py --op softmax -o vectors/softmax
refmodel run vectors/softmax --device examples/softmax.py:stable
refmodel run vectors/softmax --device examples/softmax.py:naive
"""

import numpy as np

import refmodel


def permitted_error(result, format, logits, *, axis):
    """The error of a chain of conforming TOSA operators: REDUCE_MAX, SUB, EXP, REDUCE_SUM, RECIPROCAL and MUL.

    Relative errors are in last places, for an element at distance d below the largest. Its exponential has d/2
    from SUB and 3 + 2d from EXP. The sum has the weighted mean of those, and one for each of its n terms.
    RECIPROCAL adds 1 and MUL 0.5. Underflow adds an absolute error, of up to the smallest normal number.
    """
    place = 2.0**-format.fraction_bits
    # Capped so that a masked logit of -infinity does not give infinity times zero. Its result is 0 long before.
    distance = np.minimum(logits.max(axis, keepdims=True) - logits, 1000)
    exponential = np.expm1(distance / 2 * place) + (3 + 2 * distance) * place * np.exp(distance / 2 * place)
    count = logits.shape[axis]
    total = (result * exponential).sum(axis, keepdims=True) + count * (place + format.min_normal)
    relative = (1 + exponential) * (1 + place) * (1 + place / 2) / (1 - total) - 1
    return np.where(total < 1, result * relative + 2 * format.min_normal, np.inf)


def output_shape(logits, *, axis):
    if not -len(logits) <= axis < len(logits):
        raise refmodel.InvalidCase(f"a tensor of rank {len(logits)} has no axis {axis}", "axis_out_of_range")
    return logits


@refmodel.custom_operator(
    "softmax",
    dtypes=["fp16", "bf16", "fp32"],
    error=permitted_error,
    rule="the error of TOSA's operators for exp(x - max) / sum",
    shape=output_shape,
    domain="example.com",
)
def softmax(logits, *, axis=-1):
    """exp(logits), scaled to sum to 1 along an axis."""
    exponentials = np.exp(logits - logits.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


@refmodel.recipe(
    "softmax", variants={"small": {"offset": 0}, "large": {"offset": 200}, "first": {"axis": 0, "offset": 0}}
)
def logits(draw, offset):
    """Logits that are large, but close together, overflow a device that does not subtract their maximum."""
    values = draw.random.integers(-128, 127, (4, 10)) / 16 + offset
    return draw.case({"logits": refmodel.cast(values, draw.format())})


def stable(case):
    """A correct device, which works in float32."""
    values, axis = case.inputs["logits"].astype(np.float32), case.attrs["axis"]
    exponentials = np.exp(values - values.max(axis, keepdims=True))
    return refmodel.cast(exponentials / exponentials.sum(axis, keepdims=True), case.dtypes["output"])


def naive(case):
    """A faulty one, which does not subtract the maximum."""
    with np.errstate(all="ignore"):
        exponentials = np.exp(case.inputs["logits"].astype(np.float32))
        shares = exponentials / exponentials.sum(case.attrs["axis"], keepdims=True)
    return refmodel.cast(shares, case.dtypes["output"])
