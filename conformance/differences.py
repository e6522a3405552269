"""Where we and Arm's tools differ, and how each kind is told from an unlisted one. docs/conformance.md has reasons."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from arm_verifier import Reference

from refmodel.accuracy.expectation import Expectation, exact_bounds
from refmodel.accuracy.judging import describe_legal, judge
from refmodel.numerics.arrays import Array, widen
from refmodel.numerics.encoding import describe
from refmodel.numerics.formats import get_float_format
from refmodel.ops.case import Case

LISTED = (
    "fp32_dot_product_bound",
    "special_values_mode",
    "fp8_bias_floor",
    "on_the_bound",
    "bf16_one_ulp",
    "integer_cast_truncation",
    "cast_overflow_in_range",
    "resize_largest_input",
    "resize_infinite_input",
    "tabulated_values",
    "sign_of_zero",
    "flushed_inputs",
)
TABULATED = ("sigmoid", "tanh", "exp", "log", "sin", "cos", "ceil", "floor", "reciprocal", "rsqrt", "pow")


@dataclass(frozen=True)
class Probe:
    """One element on which the verdicts differ. Each array has just that element."""

    case: Case
    ours: Expectation
    arm: Reference
    value: Array
    we_accept: bool
    position: int

    def __str__(self) -> str:
        legal = describe_legal((self.ours.bounds or exact_bounds(self.ours.expected)).part((0,)), self.ours.format)
        verdict = "accept" if self.we_accept else "refuse"
        value, bound = describe(self.value[0], self.ours.format), self.arm.bounds
        return (
            f"element {self.position}: we alone {verdict} {value}; legal is {legal}; "
            f"Arm has {self.arm.result.tolist()} and {None if bound is None else bound.tolist()}"
        )


def explain_settings(op: str, shipped: dict[str, Any], specified: dict[str, Any]) -> str | None:
    """The listed reason for which a test's settings for the verifier are not the specification's, if there is one."""
    if shipped["mode"] == "FP_SPECIAL" and specified["mode"] == "DOT_PRODUCT":
        return "special_values_mode"
    if shipped["mode"] != specified["mode"]:
        return None
    if "dot_product_info" in shipped:
        theirs, ours = shipped["dot_product_info"], specified["dot_product_info"]
        tripled = shipped["data_type"] == "FP32" and theirs == ours | {"abs_bound": 3 * ours["abs_bound"]}
        return "fp32_dot_product_bound" if tripled else None
    if shipped["data_type"] == "BF16" and (shipped.get("ulp_info"), specified.get("ulp_info")) == (
        {"ulp": 1},
        {"ulp": 0.5},
    ):
        return "bf16_one_ulp"
    if op == "cast" and shipped.get("ulp_info") != specified.get("ulp_info"):
        return "integer_cast_truncation"
    if op == "resize" and shipped["max_relative_info"]["max"] > specified["max_relative_info"]["max"]:
        return "resize_largest_input"
    return None


def with_specified_bias_floor(case: Case, arm: Reference) -> Reference | None:
    """Arm's bounds, had its model raised a small bias to the input format's smallest normal and not the output's."""
    if "bias" not in case.inputs or arm.bounds is None:
        return None
    size = np.abs(widen(case.inputs["bias"]))
    specified, used = (np.maximum(size, get_float_format(case.dtypes[name]).min_normal) for name in ("input", "output"))
    return replace(arm, bounds=arm.bounds + (specified - used)) if (specified > used).any() else None


def explain_probe(probe: Probe) -> str | None:
    if probe.arm.settings["mode"] == "DOT_PRODUCT" and probe.arm.bounds is not None:
        nudged = replace(probe.arm, bounds=probe.arm.bounds * (1 + (2**-30 if probe.we_accept else -(2**-30))))
        if nudged.accepts(probe.value) == probe.we_accept:
            return "on_the_bound"
    if probe.we_accept and not judge(replace(probe.ours, flushed=None), probe.value).ok:
        return "flushed_inputs"
    if not probe.we_accept and probe.value[0] == 0 and judge(probe.ours, -probe.value).ok:
        return "sign_of_zero"
    if not probe.we_accept and probe.case.op in TABULATED and _has_tabulated_input(probe):
        return "tabulated_values"
    overflowed = not np.isfinite(widen(probe.value)[0]) and abs(probe.arm.result[0]) <= probe.ours.format.max
    if not probe.we_accept and probe.case.op == "cast" and overflowed:
        return "cast_overflow_in_range"
    if probe.we_accept and probe.case.op == "resize" and not np.isfinite(widen(probe.case.inputs["input"])).all():
        return "resize_infinite_input"
    return None


def _has_tabulated_input(probe: Probe) -> bool:
    operands = [widen(each.flat[probe.position]) for each in np.broadcast_arrays(*probe.case.inputs.values())]
    return any(each == 0 or np.isinf(each) for each in operands)


def explain_model(case: Case, problem: str) -> str | None:
    """The listed reason for which Arm's model does not pass one of our cases, if there is one."""
    return None
