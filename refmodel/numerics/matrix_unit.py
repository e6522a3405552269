"""Matrix units that add a block of products at once, as GPU tensor cores do.

The model and the presets follow Faizan A. Khattak and Mantas Mikaitis, "Accurate Models of NVIDIA Tensor Cores".
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import BadArgument, check_choice, unknown
from ..limits import check_tensor_size
from .accumulator import Accumulator, Summation
from .arrays import Array, blocks, widen
from .casting import SUBNORMAL_MODES, cast, flush_subnormals, representable, round_to_precision
from .formats import FP32, TF32, FloatFormat, Format, FormatLike, get_float_format, get_format
from .rounding import DETERMINISTIC_MODES, round_to_integer

TILE_PRODUCTS = 1 << 16
MOST_PRODUCTS_IN_A_BLOCK = 4096
# Below any exponent that a product of two float32 values has, and high enough to scale by in float64.
_LOWEST_EXPONENT = -900


@dataclass(frozen=True)
class MatrixUnit:
    """Adds `block` exact products and the running sum in one step.

    A product's exponent is the sum of its factors' exponents. Every term is aligned to the largest exponent,
    or to `min_exponent` if that is larger, and keeps `alignment_bits` fraction bits by `alignment_rounding`.
    The terms are added exactly, and the sum keeps `result_bits` fraction bits (by default all that `format`
    has) by `rounding`. Overflow gives infinity in every mode, and an exact zero is +0.

    operands: the formats that it takes; by default any up to fp32. With "tf32" it takes fp32, and truncates.
    source: where the numbers come from. recorded: whether outputs of real hardware confirm them.
    """

    block: int
    alignment_bits: int
    result_bits: int | None = None
    format: str = "fp32"
    rounding: str = "toward_zero"
    alignment_rounding: str = "toward_zero"
    min_exponent: int | None = None
    subnormals: str = "keep"
    operands: tuple[str, ...] = ()
    source: str = field(default="", compare=False)
    recorded: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        record = get_float_format(self.format)
        if not (FP32.holds(record) and record.has_infinity):
            raise BadArgument(f"a matrix unit sums in an IEEE-style format up to fp32, not {record.name}")
        names = [self.operands] if isinstance(self.operands, str) else self.operands
        if not isinstance(names, tuple | list):
            raise BadArgument(f"operands is a list of formats, not {names!r}")
        object.__setattr__(self, "operands", tuple(get_float_format(name).name for name in names))
        object.__setattr__(self, "format", record.name)
        if self.result_bits is None:
            object.__setattr__(self, "result_bits", record.fraction_bits)
        _check_range("block", self.block, 1, MOST_PRODUCTS_IN_A_BLOCK)
        _check_range("alignment_bits", self.alignment_bits, 0, most_alignment_bits(self.block))
        _check_range("result_bits", self.result_bits, 1, record.fraction_bits)
        if self.min_exponent is not None:
            _check_range("min_exponent", self.min_exponent, _LOWEST_EXPONENT, 127)
        check_choice("rounding mode", self.rounding, DETERMINISTIC_MODES)
        check_choice("rounding mode", self.alignment_rounding, DETERMINISTIC_MODES)
        check_choice("subnormal mode", self.subnormals, SUBNORMAL_MODES)

    def suits(self, a_format: Format, b_format: Format) -> bool:
        return all(self._reads_as(each) is not None for each in (a_format, b_format))

    def dot(self, a: Array, b: Array, c: Array | None, a_format: Format, b_format: Format) -> Array:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2], () if c is None else c.shape[:-2])
        total = np.zeros((*batch, a.shape[-2], b.shape[-1]))
        if c is not None:
            total[...] = c
        with np.errstate(all="ignore"):
            rows = self._operand(a, a_format, batch, axis=-1)
            columns = self._operand(b, b_format, batch, axis=-2)
            for tile in blocks(total.shape, TILE_PRODUCTS // min(self.block, max(a.shape[-1], 1))):
                running = total[tile]
                for start in range(0, a.shape[-1], self.block):
                    part = (slice(None), slice(start, start + self.block), *tile[:-2])
                    left, right = rows[(*part, tile[-2])], columns[(*part, tile[-1])]
                    running = self._add_block(running, *(left[..., :, None] * right[..., None, :]))
                total[tile] = running
        return total

    def _reads_as(self, format: Format) -> FloatFormat | None:
        if not isinstance(format, FloatFormat) or not FP32.holds(format):
            return None
        if not self.operands or format.name in self.operands:
            return format
        return TF32 if format == FP32 and TF32.name in self.operands else None

    def _operand(self, values: Array, format: Format, batch: tuple[int, ...], axis: int) -> Array:
        """The values, stacked on 2 to the power of their exponents, with the summed axis next."""
        record = self._reads_as(format)
        if record is None:
            raise BadArgument(f"this matrix unit does not take {format.name} operands")
        if record != format:
            values = widen(cast(values, record, rounding="toward_zero"))
        if self.subnormals in ("flush", "flush_inputs"):
            values = flush_subnormals(values, record)
        values = values.reshape((1,) * (len(batch) + 2 - values.ndim) + values.shape)
        both = np.stack([np.moveaxis(each, axis, 0) for each in (values, _binade(values, record))])
        return np.broadcast_to(np.ascontiguousarray(both), (*both.shape[:2], *batch, both.shape[-1]))

    def _add_block(self, running: Array, products: Array, binades: Array) -> Array:
        record = get_float_format(self.format)
        if self.subnormals in ("flush", "flush_inputs"):
            running = flush_subnormals(running, record)
        floor = 2.0 ** (_LOWEST_EXPONENT if self.min_exponent is None else self.min_exponent)
        largest = np.maximum(binades.max(0, initial=floor), _binade(running, record))
        scale = 2.0**self.alignment_bits / largest
        products *= scale
        total = round_to_integer(products, self.alignment_rounding).sum(0)
        total += round_to_integer(running * scale, self.alignment_rounding)
        assert self.result_bits is not None
        grid = replace(record, fraction_bits=self.result_bits)
        rounded = round_to_precision(total / scale + 0.0, grid, self.rounding)
        rounded = np.where(np.abs(rounded) > record.max, rounded * np.inf, rounded)
        return flush_subnormals(rounded, record) if self.subnormals in ("flush", "flush_outputs") else rounded


@dataclass(frozen=True)
class Preset:
    """A GPU generation: one `MatrixUnit` for each kind of operand and format of the sum."""

    name: str
    modes: tuple[MatrixUnit, ...] = field(repr=False)

    def mode(self, a_format: FormatLike, b_format: FormatLike | None = None, result: FormatLike = FP32) -> MatrixUnit:
        operands = get_format(a_format), get_format(a_format if b_format is None else b_format)
        summed = get_format(result).name
        for mode in self.modes:
            if mode.format == summed and mode.suits(*operands):
                return mode
        offered = "; ".join(f"{' or '.join(mode.operands)} into {mode.format}" for mode in self.modes)
        raise BadArgument(
            f"{self.name} does not multiply {operands[0].name} by {operands[1].name} into {summed}; it takes {offered}"
        )

    def suits(self, a_format: Format, b_format: Format) -> bool:
        return any(mode.suits(a_format, b_format) for mode in self.modes)

    def dot(self, a: Array, b: Array, c: Array | None, a_format: Format, b_format: Format) -> Array:
        return self.mode(a_format, b_format).dot(a, b, c, a_format, b_format)


def most_alignment_bits(block: int) -> int:
    """The model adds in float64, which is exact so long as a block's sum has at most 53 bits."""
    return 53 - (4 * block + 2).bit_length()


def _check_range(name: str, value: object, low: int, high: int) -> None:
    if type(value) is not int or not low <= value <= high:
        raise BadArgument(f"{name} is a whole number from {low} to {high}, not {value!r}")


def _binade(values: Array, format: FloatFormat) -> Array:
    """2 to the power of each value's exponent. It is 0 for zero, infinity and NaN, which so align nothing."""
    power = (np.ascontiguousarray(values).view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)
    return np.where((power > 0) & (power < np.inf), np.maximum(power, format.min_normal), 0.0)


_PUBLICATION = "Khattak and Mikaitis, Accurate Models of NVIDIA Tensor Cores"
_FP8 = ("fp8e4m3", "fp8e5m2")


def _measured(operands: tuple[str, ...], block: int, alignment_bits: int, **others: Any) -> MatrixUnit:
    return MatrixUnit(block, alignment_bits, operands=operands, **{"source": _PUBLICATION, "recorded": True, **others})


def _into_fp16(block: int, alignment_bits: int, min_exponent: int) -> MatrixUnit:
    return MatrixUnit(
        block,
        alignment_bits,
        None,
        "fp16",
        "nearest_even",
        min_exponent=min_exponent,
        operands=("fp16",),
        source=_PUBLICATION,
    )


def _wide_modes(block: int, alignment_bits: int, min_exponent: int, min_fp16_exponent: int) -> tuple[MatrixUnit, ...]:
    return (
        _measured(("fp16",), block, alignment_bits, min_exponent=min_exponent),
        _measured(("bf16",), block, alignment_bits, min_exponent=min_exponent),
        _measured(("tf32",), block // 2, alignment_bits, min_exponent=min_exponent),
        _into_fp16(block, alignment_bits, min_fp16_exponent),
    )


_AMPERE, _HOPPER = _wide_modes(8, 24, -132, -20), _wide_modes(16, 25, -133, -21)
_B200_FP8 = _measured(
    _FP8, 32, most_alignment_bits(32), rounding="nearest_even", source="fitted to recordings; mechanism not established"
)
UNITS: Mapping[str, Preset] = {
    each.name: each
    for each in (
        Preset("v100", (_measured(("fp16",), 4, 23), _into_fp16(4, 23, -19))),
        Preset("a100", _AMPERE),
        Preset("ada", (*_AMPERE, _measured(_FP8, 16, 13, result_bits=13, min_exponent=-132))),
        Preset("h100", (*_HOPPER, _measured(_FP8, 32, 13, result_bits=13, min_exponent=-133))),
        Preset("b200", (*_HOPPER, _B200_FP8)),
    )
}

SummationLike = Summation | Mapping[str, Any] | str


def get_summation(setting: SummationLike) -> Summation:
    """From a record, a unit's or format's name, or a table of a `MatrixUnit`'s or `Accumulator`'s fields."""
    if isinstance(setting, str):
        if setting.strip().lower() in UNITS:
            return UNITS[setting.strip().lower()]
        try:
            get_format(setting)
        except BadArgument:
            raise BadArgument(f"{unknown('unit', setting, UNITS)}, or a format such as fp32 or int32") from None
        return Accumulator(setting)
    if isinstance(setting, Mapping):
        own = {each.name for each in fields(MatrixUnit)} - {each.name for each in fields(Accumulator)}
        kind, label = (MatrixUnit, "matrix unit") if own & setting.keys() else (Accumulator, "accumulator")
        for key in setting:
            check_choice(f"{label} key", key, [each.name for each in fields(kind)])
        missing = [each.name for each in fields(kind) if each.default is MISSING and each.name not in setting]
        if missing:
            raise BadArgument(f"the {label} needs its {' and '.join(missing)}")
        return kind(**setting)
    if not isinstance(setting, Summation):
        raise BadArgument(f"an accumulator is a format, a unit or a table of settings, not {setting!r}")
    return setting


def summation_setting(summation: Summation) -> Any:
    """What `get_summation` takes, as plain data."""
    if isinstance(summation, Preset) and summation == UNITS.get(summation.name):
        return summation.name
    if not isinstance(summation, Accumulator | MatrixUnit):
        return summation
    values = {each.name: getattr(summation, each.name) for each in fields(summation) if each.compare}
    return {
        key: list(value) if type(value) is tuple else value for key, value in values.items() if value not in (None, ())
    }


def mma(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike | None = None,
    unit: SummationLike = "h100",
    *,
    format: FormatLike | None = None,
    result: FormatLike | None = None,
) -> Array:
    """`a @ b + c` as `unit` computes it, for stacks of matrices that broadcast. Nothing is rounded on the way in.

    format: of the operands, where their arrays cannot say it. A preset reads fp32 as tf32, dropping 13 bits,
        and Python lists in the format of the other operand, or else as fp16.
    result: the format of the sum, for a preset: "fp32" (the default) or "fp16".
    """
    summation = get_summation(unit)
    implied = None
    if isinstance(summation, Preset):
        implied = next((each.dtype for each in (a, b) if isinstance(each, np.ndarray)), "fp16")
    (left, a_format), (right, b_format) = (
        _typed(values, implied if format is None and isinstance(values, list | tuple) else format, name)
        for name, values in (("a", a), ("b", b))
    )
    if isinstance(summation, Preset):
        summation = summation.mode(a_format, b_format, result or FP32)
    if not isinstance(summation, Accumulator | MatrixUnit):
        raise BadArgument("unit is a preset's name, a MatrixUnit or an Accumulator")
    summed = get_format(summation.format)
    if result is not None and get_format(result) != summed:
        raise BadArgument(f"this unit sums in {summed.name}, not {get_format(result).name}")
    if not summation.suits(a_format, b_format):
        raise BadArgument(f"this unit does not multiply {a_format.name} by {b_format.name}")
    addend = None if c is None else _typed(c, summed, "c")[0]
    shape = _result_shape(left, right, addend)
    check_tensor_size(shape, 8, "the result")
    total = summation.dot(left, right, addend, a_format, b_format)
    return np.broadcast_to(total, shape).astype(summed.dtype)


def _typed(values: ArrayLike, format: FormatLike | None, name: str) -> tuple[Array, Format]:
    array = np.asarray(values)
    record = get_format(array.dtype if format is None else format)
    held = record if isinstance(record, FloatFormat) else get_format(f"{'' if record.signed else 'u'}int{record.bits}")
    if get_format(array.dtype) != held:
        if not representable(array, held).all():
            raise BadArgument(f"{name} has values that {record.name} cannot hold; round them with cast first")
        array = cast(array, held)
    return widen(array), record


def _result_shape(a: Array, b: Array, c: Array | None) -> tuple[int, ...]:
    shapes = f"a {a.shape}, b {b.shape}" + ("" if c is None else f", c {c.shape}")
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2] or not a.shape[-1]:
        raise BadArgument(f"mma takes a of shape (..., M, K) and b of (..., K, N) with K >= 1, not {shapes}")
    try:
        product = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
        if c is not None and np.broadcast_shapes(product, c.shape) != product:
            raise ValueError
    except ValueError:
        raise BadArgument(f"the stacks must broadcast, and c must broadcast to a @ b: {shapes}") from None
    return product
