"""How time and memory grow with a workload ten times as large."""

import tracemalloc
from collections.abc import Callable
from functools import partial

import refmodel

from .timing import Effort, heading, row
from .workloads import WORKLOADS, verify_in_full

ALLOWANCE = 200e6


def _peak_bytes(action: Callable[[], object]) -> int:
    """What the call allocates at its peak. NumPy reports its arrays to tracemalloc."""
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(effort: Effort) -> None:
    heading("ten times the data", "time grows", "evaluate peak", "verify peak", "3x data+200MB")
    for label, make in WORKLOADS.items():
        small, large = make(1), make(2 if effort.checking else 10)
        times = effort.fastest(*(partial(refmodel.evaluate, case) for case in (small, large)))
        output = refmodel.evaluate(large)["output"]
        inputs = sum(array.nbytes for array in large.inputs.values())
        # Both peaks count the arrays that the caller already holds.
        peaks = [
            inputs + _peak_bytes(partial(refmodel.evaluate, large)),
            inputs + output.nbytes + _peak_bytes(partial(verify_in_full, large, output)),
            3 * (inputs + output.nbytes) + ALLOWANCE,
        ]
        row(label, f"{times[1] / times[0]:.1f}x", *(f"{each / 1e6:,.0f} MB" for each in peaks))
