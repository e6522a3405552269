"""The tolerances that a user may choose in place of an operator's rule."""

import math
from fractions import Fraction

import numpy as np
import pytest
from fraction_twin import FLOATS, Fixed, convert
from number_arrays import array_of, numbers
from plain_loops import FP8, WIDE_FLOATS, edges
from rule_probes import candidates
from specification_checks import last_place

from refmodel import Arithmetic, Case, Policy, get_format, verify
from refmodel.accuracy.judging import judge
from refmodel.errors import BadArgument


def copy_of(values):
    return Case("identity", {"input1": values})


def reach(policy, value, format):
    if policy.kind == "relative":
        # The Arm Compute Library passes a small absolute difference before it takes the ratio.
        return max(policy.tolerance * abs(value), 0.01 if value == 0 or format.name == "fp16" else 1e-5)
    if policy.kind == "ulp" and format.name in FLOATS:
        return policy.tolerance * max(last_place(format, value), format.value(1))
    return policy.tolerance


@pytest.mark.parametrize("text", ["ulp:0", "ulp:1", "ulp:2.5", "absolute:0.25", "absolute:1000", "relative:0.125"])
@pytest.mark.parametrize("name", FP8 + WIDE_FLOATS)
def test_floats_on_either_side_of_a_tolerance(text, name):
    policy, format, trials = Policy.parse(text), FLOATS[name], []
    for value in [*edges(name), 3.5, -0.09375]:
        limit = reach(policy, value, format)
        for result in [0.0, -0.0, *candidates(format, (value - limit, value, value + limit))]:
            if math.isfinite(value) and math.isfinite(result):
                legal = abs(Fraction(result) - Fraction(value)) <= limit
                # A distance is taken in float64, which cannot show a tiny number beside a large one.
                if legal != (abs(result - value) <= limit):
                    continue
            else:
                legal = result == value or (result != result and value != value)
            trials.append((value, result, legal))
    values, results, legal = zip(*trials, strict=True)
    verdict = verify(copy_of(array_of(values, name)), array_of(results, name), policy)
    assert list(zip(values, results, numbers(~verdict.outputs[0].wrong), strict=True)) == trials
    assert set(legal) == {True, False}


@pytest.mark.parametrize("text", ["ulp:1", "absolute:0.9", "absolute:2", "absolute:300", "relative:0.25"])
@pytest.mark.parametrize(
    "format", [Fixed(8), Fixed(8, False), Fixed(48), Fixed(64), Fixed(64, False)], ids=lambda each: each.name
)
def test_integers_on_either_side_of_a_tolerance(text, format):
    policy, record = Policy.parse(text), get_format(format.name)
    ends = [format.lowest, format.highest]
    for value in [0, 1, 100, (format.highest + 1) // 2, *ends[: 1 if policy.kind == "relative" else 2]]:
        limit = math.floor(reach(policy, value, format))
        results = [convert(value + side * (limit + step), format) for side in (1, -1) for step in (0, 1)] + ends
        expectation = policy.expect(np.array([value] * len(results), record.dtype), record)
        wrong = judge(expectation, np.array(results, record.dtype)).wrong
        assert numbers(wrong) == [abs(each - value) > limit for each in results], value


def test_exact_demands_every_bit():
    case = Case("exp", {"input1": np.float32([1, -100, -np.inf])})
    right = np.float32([convert(each, FLOATS["fp32"]) for each in (math.e, math.exp(-100), 0)])
    next_up, flushed = np.nextafter(right, np.float32([3, right[1], 0])), right * np.float32([1, 0, 1])
    assert [verify(case, each).ok for each in (right, next_up, flushed)] == [True, True, True]
    assert [verify(case, each, "exact").ok for each in (right, next_up, flushed)] == [True, False, False]
    assert not verify(copy_of(np.float32([0])), np.float32([-0.0]), "exact").ok


def test_bool_has_no_tolerance():
    assert not verify(copy_of(np.array([True])), np.array([False]), "absolute:5").ok


@pytest.mark.parametrize(("share", "size", "permitted"), [(0.02, 100, 2), (0.02, 99, 1), (0.29, 100, 29), (0.5, 1, 0)])
def test_a_share_of_elements_may_be_wrong(share, size, permitted):
    case, policy = copy_of(np.zeros(size, np.int8)), f"absolute:1:{share}"
    assert verify(case, np.int8(np.arange(size) < permitted) * 9, policy).ok
    verdict = verify(case, np.int8(np.arange(size) <= permitted) * 9, policy)
    assert not verdict.ok
    assert (f"({permitted} may be)" in str(verdict)) == (permitted > 0)


def test_a_verdict_says_when_the_rule_is_not_the_specifications():
    values = np.float32([1])
    assert verify(copy_of(values), values, "tosa").by_specification
    verdict = verify(copy_of(values), values, "ulp:2")
    assert not verdict.by_specification
    assert "policy ulp:2" in str(verdict)


def test_a_users_arithmetic_moves_the_expectation():
    case, upward = Case("add", {"input1": np.float32([1]), "input2": np.float32([1e-30])}), Arithmetic("up")
    assert [verify(case, np.float32([each])).ok for each in (1, 1 + 2**-23)] == [True, False]
    for policy in (None, "exact"):
        verdicts = [verify(case, np.float32([each]), policy, upward) for each in (1, 1 + 2**-23)]
        assert [(each.ok, each.by_specification) for each in verdicts] == [(False, False), (True, False)]


@pytest.mark.parametrize("text", ["tosa", "exact", "ulp:2", "absolute:0.5", "relative:0.01:0.02", "absolute:1e-07"])
def test_text_reads_back(text):
    assert str(Policy.parse(text)) == str(Policy.parse(f" {text.upper()} ")) == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ulps:2", "did you mean 'ulp'"),
        ("ulp", "needs a tolerance"),
        ("ulp:two", "is not a policy"),
        ("ulp:1:0.1:3", "is not a policy"),
        ("ulp:-1", "0 or more"),
        ("absolute:inf", "finite"),
        ("absolute:nan", "finite"),
        ("absolute:1:1", "below 1"),
        ("exact:1", "takes no tolerance"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(BadArgument, match=words):
        Policy.parse(text)
