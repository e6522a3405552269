"""A plain accumulator: dot products summed one rounding at a time."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..errors import BadArgument, check_choice
from .arrays import Array, widen
from .casting import OVERFLOW_MODES, SUBNORMAL_MODES, cast
from .formats import FP64, FloatFormat, Format, get_format
from .rounding import DETERMINISTIC_MODES, add_to_odd

ORDERS = ("sequential", "reverse", "pairwise")


class Summation(Protocol):
    """How hardware sums products: an `Accumulator` or a `MatrixUnit`."""

    def suits(self, a_format: Format, b_format: Format) -> bool:
        """Whether it takes operands of these formats. Others are summed as the specification does."""

    def dot(self, a: Array, b: Array, c: Array | None, a_format: Format, b_format: Format) -> Array:
        """`a @ b + c` for stacks of matrices, as exact float64 or int64 values in and out."""


@dataclass(frozen=True)
class Accumulator:
    """A register of one format that takes a product at a time.

    A float accumulator that is not `fused` rounds each product to its format before adding it.
    An integer one wraps unless `overflow` is "saturate".
    """

    format: str
    order: str = "sequential"
    fused: bool = True
    rounding: str = "nearest_even"
    overflow: str | None = None
    subnormals: str = "keep"

    def __post_init__(self) -> None:
        record = get_format(self.format)
        object.__setattr__(self, "format", record.name)
        check_choice("order", self.order, ORDERS)
        check_choice("rounding mode", self.rounding, DETERMINISTIC_MODES)
        check_choice("subnormal mode", self.subnormals, SUBNORMAL_MODES)
        if self.overflow is not None:
            check_choice("overflow mode", self.overflow, OVERFLOW_MODES)
        if not isinstance(self.fused, bool):
            raise BadArgument(f"fused is true or false, not {self.fused!r}")
        too_fine = isinstance(record, FloatFormat) and record.fraction_bits > 50
        if too_fine and (record != FP64 or self.rounding != "nearest_even"):
            raise BadArgument("an accumulator of more than 50 fraction bits must be fp64 with nearest_even")
        self._store(np.zeros(1))  # refuses an overflow mode that the format cannot have

    def suits(self, a_format: Format, b_format: Format) -> bool:
        return isinstance(a_format, FloatFormat) == self._is_float

    def dot(self, a: Array, b: Array, c: Array | None, a_format: Format, b_format: Format) -> Array:
        with np.errstate(all="ignore"):
            steps = range(a.shape[-1])
            if self.order == "pairwise":
                tree = self._sum_halves(a, b, steps)
                return self._store(tree) if c is None else self._add(self._store(c), tree)
            total = self._store(np.zeros(1, a.dtype) if c is None else c)
            for step in reversed(steps) if self.order == "reverse" else steps:
                total = self._add(total, self._product(a, b, step))
            return total

    @property
    def _is_float(self) -> bool:
        return isinstance(get_format(self.format), FloatFormat)

    def _sum_halves(self, a: Array, b: Array, steps: range) -> Array:
        if len(steps) == 1:
            return self._product(a, b, steps[0])
        # Splitting at a power of two is the tree that adds neighbours, then neighbouring pairs, and so on.
        middle = 1 << ((len(steps) - 1).bit_length() - 1)
        return self._add(self._sum_halves(a, b, steps[:middle]), self._sum_halves(a, b, steps[middle:]))

    def _product(self, a: Array, b: Array, step: int) -> Array:
        product = np.asarray(a[..., :, step, None] * b[..., None, step, :])
        return self._store(product) if self._is_float and not self.fused else product

    def _add(self, first: Array, second: Array) -> Array:
        if not self._is_float or get_format(self.format) == FP64:
            return self._store(first + second)
        total = add_to_odd(first, second)
        if self.rounding == "down":  # IEEE 754 gives an exact zero sum the negative sign in this mode
            total = -add_to_odd(-first, -second)
        return self._store(total)

    def _store(self, values: Array) -> Array:
        overflow = self.overflow or (None if self._is_float else "wrap")
        subnormals = "keep" if self.subnormals in ("keep", "flush_inputs") else "flush_outputs"
        return widen(cast(values, self.format, rounding=self.rounding, overflow=overflow, subnormals=subnormals))
