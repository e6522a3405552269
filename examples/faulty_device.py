"""The reference device with two planted bugs, to show how a report explains failures.

refmodel run smoke --device examples/faulty_device.py:device
"""

import numpy as np

import refmodel


def device(case: refmodel.Case) -> dict[str, np.ndarray]:
    # Bug 1: the rescaler drops the bits that it shifts out, where it should round.
    if case.op == "rescale":
        return refmodel.evaluate(case, arithmetic=refmodel.Arithmetic(rounding="down"))
    # Bug 2: the integer convolution engine pads with 0, where it should pad with the input's zero point.
    if case.op in ("conv2d", "depthwise_conv2d") and case.dtypes["input"] == "int8":
        top, bottom, left, right = case.attrs["pad"]
        padded = np.pad(case.inputs["input"], ((0, 0), (top, bottom), (left, right), (0, 0)))
        inputs, attrs = {**case.inputs, "input": padded}, {**case.attrs, "pad": [0, 0, 0, 0]}
        return refmodel.evaluate(refmodel.Case(case.op, inputs, attrs, case.dtypes))
    return refmodel.evaluate(case)
