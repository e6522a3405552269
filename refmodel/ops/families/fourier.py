"""FFT2D and RFFT2D."""

from collections.abc import Iterator

import numpy as np

from ...accuracy.expectation import Bounds
from ...numerics.arrays import Array, Shape, blocks, widen
from .. import dot_products
from ..arguments import Attribute, Input, signatures
from ..call import Call, error_if
from ..common import LOCAL_BOUND
from ..registry import Rule, operator

OUTPUTS = ("output_real", "output_imag")


def _is_real(call: Call) -> bool:
    return "input_imag" not in call.inputs


def _check(call: Call) -> Shape:
    batch, height, width = shape = call["input_real"].shape
    error_if(height.bit_count() != 1, "height_not_power_of_two", f"the height {height} is not a power of two")
    error_if(width.bit_count() != 1, "width_not_power_of_two", f"the width {width} is not a power of two")
    call.check_level("kernel", height, width, subject="the height or width")
    if _is_real(call):
        return (batch, height, width // 2 + 1)
    error_if(call["input_imag"].shape != shape, "input_shapes_differ", "input_real and input_imag differ in shape")
    return shape


def _parts(call: Call) -> Array:
    """The inputs as (real and imaginary, batch, height * width)."""
    return np.array([widen(each).reshape(len(each), -1) for each in call.inputs.values()])


def _coefficients(call: Call) -> Iterator[tuple[slice, Array, Array, Array]]:
    """For blocks of output positions: cosines and sines by (output, input), and which angles are 0 or pi."""
    height, width = call["input_real"].shape[1:]
    rows, columns = np.indices((height, width)).reshape(2, -1)
    angle = (-2 if call.attrs.get("inverse") else 2) * np.pi * (rows / height + columns / width)
    cosine, sine, on_axis = (np.cos(angle), np.sin(angle), (2 * rows % height == 0) & (2 * columns % width == 0))
    vertical, horizontal = np.indices(call.shapes["output_real"][1:]).reshape(2, -1, 1)
    for (block,) in blocks((len(vertical),), 2**18 // len(rows)):
        phase = (vertical[block] * rows & (height - 1)) * width + (horizontal[block] * columns & (width - 1))
        yield block, cosine[phase], sine[phase], on_axis[phase]


def _transform(call: Call) -> Array:
    """The float64 results as (real and imaginary, batch, height, width)."""
    parts, shape = _parts(call), call.shapes["output_real"]
    if np.isfinite(parts).all() and not call.attrs["local_bound"]:
        signal = (parts[0] if _is_real(call) else parts[0] + 1j * parts[1]).reshape(call["input_real"].shape)
        spectrum = np.fft.ifft2(signal, norm="forward") if call.attrs.get("inverse") else np.fft.fft2(signal)
        return np.array([spectrum.real, spectrum.imag])[..., : shape[2]]
    # The defining sum: a fast transform spreads infinities differently, and its error is not local.
    total = np.zeros((2, shape[0], shape[1] * shape[2]))
    for block, cosine, sine, on_axis in _coefficients(call):
        total[0, :, block] = parts[0] @ cosine.T
        if _is_real(call):
            total[1, :, block] = [np.where(on_axis, 0.0, -line * sine).sum(1) for line in parts[0]]
        else:
            total[0, :, block] += parts[1] @ sine.T
            total[1, :, block] = parts[1] @ cosine.T - parts[0] @ sine.T
    return total.reshape(2, *shape)


def _magnitudes(call: Call, imaginary: bool) -> Array:
    shape, floor = call.shapes["output_real"], call.float_format("output_real").min_normal
    sizes = dot_products.input_sizes(call, _parts(call), floor)
    total = np.zeros((shape[0], shape[1] * shape[2]))
    for block, cosine, sine, on_axis in _coefficients(call):
        sine = np.where(on_axis, 0.0, sine) if _is_real(call) else sine
        for part, weights in zip(sizes, (sine, cosine) if imaginary else (cosine, sine), strict=False):
            total[:, block] += part @ np.maximum(np.abs(weights), floor).T
    return total.reshape(shape)


def _bounds(call: Call, name: str, expected: Array) -> Bounds:
    imaginary = name == "output_imag"
    length = len(call.inputs) * call["input_real"][0].size
    return dot_products.bounds_around(
        call, name, _transform(call)[int(imaginary)], _magnitudes(call, imaginary), length
    )


def _define(name: str, inputs: tuple[str, ...], attrs: list[Attribute], summary: str) -> None:
    operator(
        name,
        inputs=[Input(each, rank=3) for each in inputs],
        attrs=attrs,
        outputs=OUTPUTS,
        signatures=signatures(" ".join(inputs + OUTPUTS), ["fp32"], "EXT-FFT"),
        check=_check,
        rules=[Rule(dot_products.RULE_TEXT, _bounds)],
        operands=lambda call, at: {name: values[at[0]] for name, values in call.inputs.items()},
        summary=summary,
    )(lambda call: {name: call.round(part, name) for name, part in zip(OUTPUTS, _transform(call), strict=True)})


_define(
    "fft2d",
    ("input_real", "input_imag"),
    [Attribute("inverse", "bool", False), LOCAL_BOUND],
    "The 2D Fourier transform of each [H,W] plane, unnormalised in both directions.",
)
_define("rfft2d", ("input_real",), [LOCAL_BOUND], "The first W/2 + 1 columns of the transform of real input.")
