"""Operand values for dot products, whatever their layout."""

import numpy as np

from refmodel.numerics.arrays import Array, Shape, widen
from refmodel.numerics.formats import FloatFormat, Format
from refmodel.vectors import patterns
from refmodel.vectors.patterns import nearest, random_floats
from refmodel.vectors.randomness import Random
from refmodel.vectors.recipes import Slot

from .common import PAST_8_BITS, Variants


def dense(random: Random, format: Format, shape: Shape) -> Array:
    """Integers over the whole range; floats of similar size, so that every term shows in the sum."""
    if isinstance(format, FloatFormat):
        return random_floats(random, format, shape, -1, 1)
    return patterns.mixed(random, format, shape, 0.1)


def thinned(random: Random, weights: Array) -> Array:
    """Rows of weights with about two left in each, and the ends of the row among them.

    The error bound grows with the length and the sizes of all terms. In a long dense sum it would hide a lost term.
    """
    count, length = weights.shape
    kept = random.booleans(weights.shape, 1 / length)
    kept[np.arange(count), np.resize(np.append([length - 1, 0], random.permutation(length)), count)] = True
    return np.where(kept, weights, np.zeros((), weights.dtype))


def pruned(random: Random, format: Format, count: int, length: int, zero_point: int) -> Array:
    """At least six rows with zeros where hardware skips work: whole rows, blocks, and two of every four.

    A zero code and the zero point both occur, since only one of them may be skipped.
    """
    values, row, place = dense(random, format, (count, length)), np.arange(count)[:, None], np.arange(length)
    in_blocks = random.booleans((count, length))[row, place >> (2 + row // 2 % 4)]
    two_of_four = (place + random.integers(0, 3, (count, length))[:, place // 4]) % 4 < 2
    empty = np.where(row < 2, True, np.where(row < 4, two_of_four, in_blocks))
    return np.where(empty, (row % 2 * zero_point).astype(values.dtype), values)


def float_corner_variants(slot: Slot) -> Variants:
    if slot.small:
        kinds = ["range", "specials", "small_terms"]
    else:
        kinds = ["range", "weight_range", "specials", "precision", "small_terms", "cancellation", "each_term"]
        # The bound of so long a sum in fp16 would allow anything.
        kinds += ["long"] * (slot.types.get("acc_type", slot.types["output"]) == "fp32")
    return {kind: {"kind": kind} for kind in kinds}


def smoke_counts(kind: str) -> tuple[int, int]:
    """How many rows of values and of weights `smoke` affords."""
    return (4, 2) if kind == "small_terms" else (14, 3)


def float_corners(
    random: Random, kind: str, formats: tuple[FloatFormat, FloatFormat], rows: int, columns: int
) -> tuple[Array, Array]:
    """Rows of values and rows of weights. `formats` are those of the operands and of the output."""
    format, output = formats
    if kind == "weight_range":
        return float_corners(random, "range", formats, rows, columns)[::-1]
    if kind == "long":
        return dense(random, format, (2, 67 * 67)), thinned(random, dense(random, format, (columns, 67 * 67)))
    if kind == "each_term":
        # Each place in the sum is one of only two that some row of weights uses.
        weights = dense(random, format, (PAST_8_BITS // 2 + 1, PAST_8_BITS))
        weights[random.permutation(PAST_8_BITS) // 2 != np.arange(len(weights))[:, None]] = 0
        return dense(random, format, (3, PAST_8_BITS)), weights
    if kind == "small_terms":
        # One large term, and many that a narrower accumulator loses. Each row has another gap between them.
        span = min(output.fraction_bits // 2 + 3, -format.min_exponent)
        sides = []
        for count in (rows, columns):
            gap = -1 - np.arange(count)[:, None] * max(span // count, 1) % span
            side = np.abs(widen(random_floats(random, format, (count, 45), gap, gap)))
            side[:, 0] = 1
            sides.append(nearest(side * random.signs((count, 1)), format))
        return sides[0], sides[1]
    length = {"range": 1, "precision": 2, "specials": 3, "cancellation": 6}[kind]
    values, weights = dense(random, format, (rows, length)), dense(random, format, (columns, length))
    if kind == "range":
        exhaustive = format.bits == 8 and rows > 64
        values = patterns.all_values(format)[:, None] if exhaustive else patterns.mixed(random, format, (rows, 1), 0.5)
        reach = min(np.frexp(format.max)[1] - 1, 40)
        weights[1:] = random_floats(random, format, weights[1:].shape, max(-reach, format.min_exponent - 2), reach)
    elif kind == "specials":
        sprinkled = np.resize(np.array([np.nan, np.inf, -np.inf, 0, -0.0, format.min_positive]), rows // 2)
        values[np.arange(rows // 2), np.arange(rows // 2) % length] = sprinkled.astype(format.dtype)
        values[-1], values[-2, :2] = 0, np.array([np.inf, -np.inf]).astype(format.dtype)
        weights[0], weights[1, :2], weights[-1, -1] = np.abs(weights[0]), 0, np.nan
    elif kind == "cancellation":
        values[:, 3:], weights[:, 3:] = (
            patterns.stepped(values[:, :3], random.integers(-2, 2, (rows, 3)), format),
            -weights[:, :3],
        )
    return values, weights


def filling(random: Random, format: Format, length: int, count: int) -> Array:
    """Rows at the format's bottom, at its top, and turning from one to the other half way.

    Sums of their products reach an accumulator's ends, or reach out and return to nearly nothing.
    The low bits vary, so that a float or truncating accumulator shows too.
    """
    assert not isinstance(format, FloatFormat)
    low, high = patterns.integer_range(format)
    rows = np.array([np.full(length, low), np.full(length, high), np.where(np.arange(length) < length // 2, low, high)])
    return np.asarray(rows[:count] - np.sign(rows[:count]) * random.booleans((count, length), 0.01))
