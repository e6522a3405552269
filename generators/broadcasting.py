"""Recipes for the addressing of elementwise operators: ranks, broadcasting and long axes."""

from typing import Any

import numpy as np

from refmodel.numerics.arrays import Array, Shape
from refmodel.numerics.formats import FloatFormat
from refmodel.ops.case import Case
from refmodel.vectors import patterns
from refmodel.vectors.recipes import Draw, Slot, recipe

from .binary import ORDERING, SHIFTS
from .common import Variants, is_first, tensor_names, zero_points
from .unary import FUNCTIONS

UNARY = (*FUNCTIONS, "abs", "negate", "bitwise_not", "logical_not", "clz", "clamp", "table", "cast", "rescale")
LOGIC = tuple(f"{kind}_{name}" for kind in ("bitwise", "logical") for name in ("and", "or", "xor"))
BROADCASTING = ("add", "sub", "mul", "intdiv", "pow", "select", *ORDERING, *SHIFTS, *LOGIC)

# Past 16-bit counters, and on neither side of a power of two.
LONG_AXIS = 2**16 + 67


def _values(draw: Draw, name: str, shape: Shape) -> Array:
    """Values that are valid whatever they meet, and give results that tell positions apart."""
    random, format, op = draw.random, draw.format(name), draw.op
    if op == "equal":
        return random.integers(1, 3, shape)
    if isinstance(format, FloatFormat):
        values = patterns.random_floats(random, format, shape, -2, 5 if op in ("cast", "ceil", "floor") else 1)
        return np.abs(values) if op in ("log", "rsqrt") or (op, name) == ("pow", "input1") else values
    if name == "input2" and op in SHIFTS:
        return random.integers(0, format.bits - 1, shape)
    if name == "input2" and op == "intdiv":
        return random.integers(1, 999, shape) * random.signs(shape)
    if op == "clz" or (op == "cast" and format.bits > 1):
        return patterns.random_lengths(random, draw.integer_format(name), shape)
    return np.asarray(patterns.random_codes(random, format, shape) >> (2 if format.bits >= 32 else 0))


def _constants(draw: Draw, shape: Shape) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs and attributes that an operator needs beside its tensors."""
    random, bits = draw.random, draw.format().bits
    if draw.op == "clamp":
        return {}, {
            "min_val": -2 if draw.is_float() else -(3 << (bits - 3)),
            "max_val": 3 if draw.is_float() else 3 << (bits - 3),
        }
    if draw.op == "table":
        return {"table": random.permutation(256) - 128 if bits == 8 else random.integers(-16000, 16000, 513)}, {}
    if draw.op == "rescale":
        channels = shape[-1] if len(shape) % 2 or len(shape) > 3 else 1
        channels = channels if channels < 1000 else 1
        shift = 15 + bits - min(draw.format("output").bits, bits) + random.integers(0, 2, channels)
        inputs = {"multiplier": random.integers(2**13, 2**14, channels), "shift": shift}
        return inputs | zero_points(draw, "input_zp"), {"scale32": False, "per_channel": channels > 1}
    return {}, {}


def _variants(slot: Slot) -> Variants:
    binary = slot.op in BROADCASTING
    if slot.small:
        wanted = is_first(slot) or (binary and slot.signature is slot.operator.signatures[-1])
        return {"rank3": {"rank": 3}} if wanted and (binary or slot.op == "rescale") else {}
    # CAST has many type combinations over one address generator, so each takes three of the ranks.
    place = slot.operator.signatures.index(slot.signature)
    ranks = {0, 1 + place % 3, 4 + place % 3} if slot.op == "cast" else range(7)
    variants: Variants = {f"rank{rank}": {"rank": rank} for rank in ranks}
    if binary:
        variants |= {
            f"single_{name}": {"rank": 2 + position, "single": name} for position, name in enumerate(tensor_names(slot))
        }
    return variants | ({"long_axis": {"rank": 2, "long": True}} if is_first(slot) else {})


@recipe(*UNARY, *BROADCASTING, variants=_variants)
def shapes(draw: Draw, rank: int, single: str = "", long: bool = False) -> Case:
    """Inputs take turns at having size 1 along each axis, so that every one is broadcast."""
    random, names = draw.random, tensor_names(draw)
    shape = (1, LONG_AXIS) if long else (2, 3, 5) if draw.small else patterns.random_shape(random, rank, 400)
    turns = (np.arange(rank) + random.integer(0, len(names))) % (len(names) + 1)
    inputs, attrs = _constants(draw, shape)
    for position, name in enumerate(names):
        broadcast = np.full(rank, name == single) if single or long or len(names) == 1 else turns == position
        inputs[name] = _values(draw, name, tuple(np.where(broadcast, 1, shape).tolist()))
    return draw.case(inputs, attrs)
