"""`standard` reaches the conditions under which a device takes a shortcut, and the corners that chance misses."""

import itertools

import numpy as np
import pytest
from suite_cases import cases_of

from refmodel import evaluate
from refmodel.vectors.suites import Selection, plan_suite


def built(op, recipe):
    return [plan.build() for plan in plan_suite(Selection("standard", ops=(op,))) if plan.recipe.name == recipe]


@pytest.mark.parametrize("op", ["conv2d", "depthwise_conv2d", "matmul", "avg_pool2d", "rescale"])
def test_each_zero_point_is_used_alone_and_both_are_equal(op):
    pairs = [
        [int(values[0]) for name, values in case.inputs.items() if name.endswith("_zp")]
        for case in built(op, "zero_point_pairs")
    ]
    assert {(a != 0, b != 0, a == b) for a, b in pairs} == {(1, 0, 0), (0, 1, 0), (1, 1, 1)}


def test_sparse_operands_have_rows_of_zero_codes_and_of_zero_points():
    (case,) = (each for each in built("matmul", "sparsity") if each.dtypes["A"] == "int8")
    for name, axis in (("A", 2), ("B", 1)):
        zero_point = case.inputs[f"{name}_zp"][0]
        assert zero_point != 0
        assert all((case.inputs[name] == empty).all(axis).any() for empty in (0, zero_point))


def test_a_sum_cancels_to_every_length():
    (case,) = (each for each in built("add", "cancellation") if each.dtypes["output"] == "fp32")
    larger = np.maximum(*(np.abs(each) for each in case.inputs.values()))
    lost = np.frexp(larger)[1] - np.frexp(evaluate(case)["output"])[1]
    assert set(lost) >= set(range(2, 25))


def test_products_lie_just_to_either_side_of_a_tie():
    for case in built("mul", "near_ties"):
        shift = int(case.inputs["shift"][0])
        past = case.inputs["input1"].astype(np.int64) * case.inputs["input2"] % 2**shift - 2 ** (shift - 1)
        assert -(2**25) < past.min() < 0 < past.max() < 2**25


def test_large_divisors_show_the_last_bit_of_the_reciprocal():
    (case,) = built("avg_pool2d", "large_divisors")
    sums = case.inputs["input"].astype(np.int64).sum(1).reshape(-1).cumsum().tolist()
    expected, changed = evaluate(case)["output"].reshape(-1).tolist(), set()
    for (columns, total), error in itertools.product(enumerate(sums, 1), (-1, 0, 1)):
        bits = (255 * columns - 1).bit_length()
        multiplier = ((2**30 + 1) << bits) // (255 * columns) + error
        if (total * multiplier + 2 ** (29 + bits)) >> (30 + bits) != expected[columns - 1]:
            changed.add(error)
    assert changed == {-1, 1}


@pytest.mark.parametrize(("op", "name"), [("slice", "start"), ("pad", "padding")])
def test_data_starts_past_16_bits(op, name):
    assert max(case.inputs[name][0] for case in cases_of("standard", op).values()) > 2**16
