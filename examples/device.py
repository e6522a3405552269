"""A device in plain NumPy. Test it with: refmodel run smoke --device examples/device.py:device"""

import numpy as np

import refmodel

FUNCTIONS = {"add": np.add, "sub": np.subtract, "bitwise_and": np.bitwise_and, "greater": np.greater}


def device(case: refmodel.Case) -> dict[str, np.ndarray]:
    if case.op not in FUNCTIONS or case.dtypes["input1"] not in ("int32", "fp32"):
        raise refmodel.Unsupported("only a few operators, on int32 and fp32")
    with np.errstate(all="ignore"):
        return {"output": FUNCTIONS[case.op](case.inputs["input1"], case.inputs["input2"])}
