"""Small vector sets, devices and runs for the tests of the pytest plugin."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import refmodel
from refmodel.cli.main import main
from refmodel.vectors.writing import save_vectors

DEVICE = "device.py:device"
_PRELUDE = """\
import ctypes, os, signal, sys, time
from pathlib import Path
import numpy as np
import refmodel

def device(case):
"""


def add_case(name, dtype=np.int32, op="add"):
    first = np.arange(1, 13).reshape(3, 4).astype(dtype)
    return refmodel.Case(op, {"input1": first, "input2": first * dtype(3)}, id=name)


def write_set(folder, names):
    save_vectors([add_case(name) if isinstance(name, str) else name for name in names], folder)


def write_device(folder, body):
    """`body` is the inside of `device(case)`. Where it does not return, the device is right."""
    lines = [*body.strip("\n").splitlines(), "return refmodel.evaluate(case)"]
    Path(folder, "device.py").write_text(_PRELUDE + "".join(f"    {line}\n" for line in lines))


def read_cases(path="reports/results.json"):
    cases = json.loads(Path(path).read_text())["cases"]
    assert len({case["id"] for case in cases}) == len(cases)
    return {case["id"]: case for case in cases}


def read_outcomes(path="reports/results.json"):
    return {name: case["outcome"] for name, case in read_cases(path).items()}


@dataclass
class Finished:
    status: int
    output: str


class Runs:
    """Starts runs in this process, which saves the start-up of Python, NumPy and pytest each time."""

    def __init__(self, capfd):
        self._capfd = capfd

    def refmodel(self, *arguments):
        try:
            with mock.patch.object(sys, "argv", ["refmodel", "run", *arguments]):
                main()
        except SystemExit as stop:
            return Finished(stop.code, "".join(self._capfd.readouterr()))

    def pytest(self, *arguments):
        status = pytest.main(
            ["--disable-plugin-autoload", "-prefmodel.plugin", "-pxdist", "--assert=plain", *arguments]
        )
        return Finished(int(status), "".join(self._capfd.readouterr()))


def start(module, *arguments, **options):
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def finish(process):
    try:
        output, _ = process.communicate(timeout=240)
    finally:
        process.kill()
    return Finished(process.returncode, output)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def is_running(pid):
    """A zombie has ended, though nobody may be there to reap it."""
    try:
        os.kill(pid, 0)
        return not os.path.exists("/proc/self") or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False
