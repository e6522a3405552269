"""A slow twin of `refmodel.cast`, one number at a time on fractions. It imports nothing from refmodel.

A number is an int, a Fraction or a Python float. Floats also carry what fractions lack: -0, infinity and NaN.
Conversion has two steps, so that an exhaustive test can locate a number once and settle it in every mode.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

MODES = ("nearest_even", "nearest_away", "nearest_up", "toward_zero", "up", "down", "odd", "stochastic")
HALF = Fraction(1, 2)


class Place(NamedTuple):
    """A magnitude that lies `rest` of the way from grid point number `below` to the next."""

    kind: str
    negative: bool = False
    below: int = 0
    rest: Fraction = Fraction(0)
    versus_half: int = -1


def two_to(exponent):
    return Fraction(1 << exponent) if exponent >= 0 else Fraction(1, 1 << -exponent)


def floor_log2(size):
    guess = size.numerator.bit_length() - size.denominator.bit_length()
    return guess if two_to(guess) <= size else guess - 1


def is_negative(number):
    return math.copysign(1, number) < 0 if isinstance(number, float) else number < 0


def _place(number, grid_position):
    if number != number:
        return Place("nan")
    if abs(number) == math.inf:
        return Place("infinite", number < 0)
    if number == 0:
        return Place("zero", is_negative(number))
    below, rest = divmod(grid_position(abs(Fraction(number))), 1)
    return Place("finite", number < 0, below, rest, (rest > HALF) - (rest < HALF))


def _grid_point(place, rounding, noise):
    """The number of the grid point that a magnitude rounds to. `noise` is a fraction of a step."""
    _, negative, below, rest, versus_half = place
    if not rest or rounding == "toward_zero":
        return below
    if rounding == "stochastic":
        return below + (rest + noise >= 1)
    if rounding == "odd":
        return below | 1
    if rounding in ("up", "down"):
        return below + (negative == (rounding == "down"))
    if versus_half:
        return below + (versus_half > 0)
    return below + {"nearest_even": below % 2, "nearest_away": 1, "nearest_up": not negative}[rounding]


@dataclass(frozen=True)
class Fixed:
    """Integers and fixed point. Results are raw."""

    bits: int
    signed: bool = True
    fraction_bits: int = 0

    overflow_modes = ("saturate", "wrap")

    @property
    def name(self):
        stem = f"fixed{self.bits}.{self.fraction_bits}" if self.fraction_bits else f"int{self.bits}"
        return stem if self.signed else "u" + stem

    @cached_property
    def lowest(self):
        return -(2**self.bits) // 2 if self.signed else 0

    @cached_property
    def highest(self):
        return self.lowest + 2**self.bits - 1

    def real(self, raw):
        return raw / two_to(self.fraction_bits)

    def locate(self, number):
        return _place(number, lambda size: size * two_to(self.fraction_bits))

    def settle(self, place, rounding="nearest_even", overflow=None, flush=False, noise=0):
        if place.kind == "infinite":  # it has no low bits to keep, so it saturates even when wrapping
            return self.lowest if place.negative else self.highest
        raw = _grid_point(place, rounding, noise) * (-1 if place.negative else 1)
        if overflow == "wrap":
            return (raw - self.lowest) % 2**self.bits + self.lowest
        return min(max(raw, self.lowest), self.highest)


@dataclass(frozen=True)
class Float:
    """A binary float whose grid points are numbered by their codes. Results are Python floats, which are exact."""

    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: str = "ieee"
    signed: bool = True
    has_zero: bool = True
    known_as: str = ""

    @property
    def name(self):
        traits = "_unsigned" * (not self.signed) + "_nozero" * (not self.has_zero)
        return self.known_as or f"e{self.exponent_bits}m{self.fraction_bits}b{self.bias}_{self.specials}{traits}"

    @property
    def bits(self):
        return self.signed + self.exponent_bits + self.fraction_bits

    @property
    def overflow_modes(self):
        return ("saturate",) if self.specials == "finite" else ("infinity", "saturate")

    @cached_property
    def top(self):
        """The code of the largest number."""
        not_numbers = {"ieee": 2**self.fraction_bits, "fn": 1, "fnuz": 0, "finite": 0}[self.specials]
        return 2 ** (self.exponent_bits + self.fraction_bits) - not_numbers - 1

    @cached_property
    def first_normal(self):
        return 2**self.fraction_bits if self.has_zero else 0

    @cached_property
    def smallest_normal(self):
        return self.magnitude(self.first_normal)

    @cached_property
    def largest(self):
        return self.magnitude(self.top)

    def magnitude(self, code):
        """The size of a code, going on past `top` as if the format had no end."""
        significand, exponent = self._fields(code)
        return significand * two_to(exponent)

    def value(self, code):
        """What a bit pattern means."""
        negative, code = divmod(code, 2 ** (self.exponent_bits + self.fraction_bits))
        if self.specials == "fnuz" and negative and not code:
            return math.nan
        if code > self.top:
            size = math.inf if self.specials == "ieee" and code == self.top + 1 else math.nan
        else:
            size = math.ldexp(*self._fields(code))
        return -size if negative else size

    def flushed(self, number):
        zero = -0.0 if is_negative(number) and self.specials != "fnuz" else 0.0
        return zero if abs(number) < self.smallest_normal else number

    def locate(self, number):
        return _place(number, self._position)

    def settle(self, place, rounding="nearest_even", overflow=None, flush=False, noise=0):
        kind, negative = place[:2]
        if kind == "nan" or (negative and kind != "zero" and not self.signed):
            return self.value(0) if self.specials == "finite" else math.nan
        code = self.top + 1 if kind == "infinite" else _grid_point(place, rounding, noise)
        if code > self.top:
            inward = rounding in ("toward_zero", "odd", "up" if negative else "down") and kind != "infinite"
            if not (inward or overflow == "saturate" or self.specials == "finite"):
                return (-math.inf if negative else math.inf) if self.specials == "ieee" else math.nan
            code = self.top
        if flush and code < self.first_normal:
            code = 0
        size = math.ldexp(*self._fields(code))
        return -size if negative and self.signed and (code or self.specials != "fnuz") else size

    def _fields(self, code):
        exponent, fraction = divmod(code, 1 << self.fraction_bits)
        if code < self.first_normal:
            return fraction, 1 - self.bias - self.fraction_bits
        return fraction + (1 << self.fraction_bits), exponent - self.bias - self.fraction_bits

    def _position(self, size):
        if size < self.smallest_normal:
            return size / self.smallest_normal * self.first_normal
        exponent = floor_log2(size)
        return (size / two_to(exponent) + (exponent + self.bias - 1)) * 2**self.fraction_bits


def convert(number, target, rounding="nearest_even", overflow=None, flush=False, noise=0):
    return target.settle(target.locate(number), rounding, overflow, flush, noise)


def exact_product(first, second):
    """With IEEE 754's signs and special values."""
    if all(each == each and 0 < abs(each) < math.inf for each in (first, second)):
        return Fraction(first) * Fraction(second)
    return _outline(first) * _outline(second)


def exact_sum(first, second, rounding="nearest_even"):
    """With IEEE 754's special values, and its sign for a zero."""
    if not all(each == each and abs(each) < math.inf for each in (first, second)):
        return _outline(first) + _outline(second)
    total, signs = Fraction(first) + Fraction(second), {is_negative(first), is_negative(second)}
    return total or (-0.0 if signs == {True} or (len(signs) == 2 and rounding == "down") else 0.0)


def _outline(number):
    """±1 for an ordinary number, and anything else as it is."""
    return (-1.0 if number < 0 else 1.0) if number == number and 0 < abs(number) < math.inf else float(number)


FLOATS = {
    each.name: each
    for each in (
        Float(11, 52, 1023, known_as="fp64"),
        Float(8, 23, 127, known_as="fp32"),
        Float(8, 10, 127, known_as="tf32"),
        Float(5, 10, 15, known_as="fp16"),
        Float(8, 7, 127, known_as="bf16"),
        Float(4, 3, 7, "fn", known_as="fp8e4m3"),
        Float(5, 2, 15, known_as="fp8e5m2"),
        Float(4, 3, 8, "fnuz", known_as="fp8e4m3fnuz"),
        Float(5, 2, 16, "fnuz", known_as="fp8e5m2fnuz"),
        Float(2, 3, 1, "finite", known_as="fp6e2m3"),
        Float(3, 2, 3, "finite", known_as="fp6e3m2"),
        Float(2, 1, 1, "finite", known_as="fp4e2m1"),
        Float(8, 0, 127, "fn", signed=False, has_zero=False, known_as="e8m0"),
    )
}

# Each has a trait that no built-in format has.
USER_FLOATS = (
    Float(4, 3, 7),
    Float(3, 4, 3),
    Float(4, 3, 11, "fnuz"),
    Float(3, 2, 4, "fnuz"),
    Float(3, 3, -20),
    Float(3, 2, 140, "fn"),
    Float(1, 3, 0),
    Float(1, 2, 1, "finite"),
    Float(4, 0, 7, "finite"),
    Float(4, 0, 8, "fnuz"),
    Float(4, 2, 7, signed=False),
    Float(3, 2, 3, "finite", signed=False),
    Float(3, 2, 3, "fn", has_zero=False),
    Float(3, 1, 2, "finite", has_zero=False),
    Float(3, 0, 4, "finite", signed=False, has_zero=False),
    Float(6, 5, 31),
    Float(6, 6, 31),
    Float(6, 9, 31, "fn"),
    Float(8, 5, 127),
    Float(9, 2, 255),
    Float(11, 4, 1023),
    Float(4, 30, 7),
    Float(8, 50, 127),
    Float(3, 51, -50, "finite"),
    Float(5, 52, 15),
)
