"""Cases and tools that the tests of exports, and of the devices that read results, share."""

import shutil
import subprocess

import numpy as np
import pytest

from refmodel import Case

C_FLAGS = ("-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-trigraphs")
HOSTILE_ID = 'a "b" \\ */ ??/ $(touch x) {op} `y` 日本\n#error'


def needs(tool):
    return pytest.mark.skipif(shutil.which(tool) is None, reason=f"{tool} is not installed")


def run(*arguments, check=True):
    result = subprocess.run([str(each) for each in arguments], capture_output=True, text=True, timeout=300)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def addition(identifier="sum", first=(1, -2, 3)):
    return Case("add", {"input1": np.int32(first), "input2": np.int32([10, 20, -30])}, id=identifier)


def invalid_addition():
    inputs = {"input1": np.int32([1, 2]), "input2": np.int32([1, 2, 3])}
    return Case("add", inputs, id="invalid", expected_error="broadcast_shape")


def unsigned_rescale():
    """Doubles into a uint8, so that results pass 127."""
    inputs = {"input": np.int8([1, 100, 127]), "multiplier": np.int32([1 << 30]), "shift": np.int8([29])}
    return Case("rescale", inputs, {"output_unsigned": True}, {"output": "int8"}, "unsigned")
