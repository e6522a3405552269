"""Flushing as a whole, outputs of the wrong kind, and what a failure says."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from number_arrays import array_of, from_codes

from refmodel import Case, evaluate, verify

TINY, NORMAL = 2.0**-20, 2.0**-14  # in fp16
SUM = Case("add", {"input1": np.int32([[1, 2, 3], [4, 5, 6]]), "input2": np.int32([[10, 20, 30]])}, id="my-sum")
TOTALS = np.int32([[11, 22, 33], [14, 25, 36]])


def product(first, second):
    return Case("mul", {"input1": np.float16(first), "input2": np.float16(second)})


def passing(case, *choices, dtype=np.float16):
    """The combinations of choices, one for each element, that conform."""
    return [each for each in itertools.product(*choices) if verify(case, np.array(each, dtype)).ok]


def test_subnormal_results_are_all_flushed_or_all_kept():
    case = product([NORMAL, -NORMAL, 3], [2**-6, 2**-6, 1])
    assert passing(case, [TINY, 0], [-TINY, -0.0], [3, 0]) == [(TINY, -TINY, 3), (0, 0, 3)]
    assert "some subnormal results were flushed and others kept" in str(verify(case, np.float16([TINY, -0.0, 3])))


def test_subnormal_inputs_are_all_flushed_or_all_kept():
    case = product([TINY, 2**10], [2**10, -TINY])
    assert passing(case, [2**-10, 0], [-(2**-10), -0.0]) == [(2**-10, -(2**-10)), (0, 0)]
    assert "some subnormal inputs were flushed and others kept" in str(verify(case, np.float16([2**-10, -0.0])))


def test_mixed_flushing_is_seen_across_a_large_tensor():
    values = np.ones(100_000, np.float16)
    values[[0, -1]] = TINY
    results = values.copy()
    results[-1] = 0
    assert "all or none" in str(verify(Case("identity", {"input1": values}), results))
    results[0] = 0
    assert verify(Case("identity", {"input1": values}), results).ok


def test_a_result_that_rounds_to_zero_is_not_a_flush():
    assert verify(product([NORMAL, NORMAL], [2**-6, 2**-12]), np.float16([TINY, 0])).ok


def test_flushed_inputs_change_results_that_are_not_floats():
    case = Case("greater", {"input1": np.float16([TINY, 0, 1]), "input2": np.float16([0, -TINY, 0])})
    assert passing(case, *[[True, False]] * 3, dtype=bool) == [(True, True, True), (False, False, True)]


def test_fp8_inputs_are_never_flushed():
    case = Case("argmax", {"input": array_of([[0, 2**-9]], "fp8e4m3")}, {"axis": 1})
    assert passing(case, [0, 1], dtype=np.int32) == [(1,)]


def test_a_dot_product_may_flush_its_inputs_but_only_all_of_them():
    case = Case("matmul", {"A": np.float16([[[TINY], [TINY]]]), "B": np.float16([[[2**15]]])})
    # The bound counts a subnormal as the smallest normal, which is not enough to reach from 2^-5 to 0.
    conforming = [verify(case, np.float16(each).reshape(1, 2, 1)).ok for each in ([2**-5] * 2, [0, 0], [0, 2**-5])]
    assert conforming == [True, True, False]


@pytest.mark.parametrize("policy", [None, "exact", "ulp:1"])
def test_any_nan_matches_any_other_and_nothing_else(policy):
    case = Case("identity", {"input1": from_codes([0x7E00], "fp16")})
    verdicts = {code: verify(case, from_codes([code], "fp16"), policy).ok for code in (0x7C01, 0xFFFF, 0x7C00, 0)}
    assert verdicts == {0x7C01: True, 0xFFFF: True, 0x7C00: False, 0: False}


def test_one_wrong_bit_is_pointed_at():
    results = TOTALS.copy()
    results[1, 2] ^= 8
    verdict = verify(SUM, {"output": results})
    assert not verdict
    assert str(verdict).splitlines() == [
        "my-sum failed",
        "output: 1 of 6 elements is wrong",
        "  at [1, 2]: expected 36 (0x00000024), got 44 (0x0000002c)",
        "    legal: exactly 36 (0x00000024)",
        "    input1 = 6 (0x00000006)",
        "    input2 = 30 (0x0000001e)",
        "  rule: exact",
    ]


def test_a_float_failure_gives_the_legal_range_and_the_rule():
    text = str(verify(Case("rsqrt", {"input1": np.float16(0.25)}), np.float16(3)))
    assert "at []: expected 2 (0x4000), got 3 (0x4200)" in text
    assert "legal: 1.9961 (0x3ffc) to 2.0039 (0x4002)" in text
    assert "input1 = 0.25 (0x3400)" in text
    assert "rule: 2 ULP (TOSA 1.0.2, RSQRT)" in text


@pytest.mark.parametrize(
    ("first", "second", "legal"), [(0, np.inf, "legal: any NaN"), (-NORMAL, 2**-6, "(0x8010), or -0 if flushed")]
)
def test_legal_results_outside_the_interval_are_named(first, second, legal):
    assert legal in str(verify(product([first], [second]), np.float16([1])))


def test_the_worst_few_come_first():
    verdict = verify(SUM, TOTALS + np.int32([[1, -50, 0], [7, 2, -9]]))
    assert "5 of 6 elements are wrong" in str(verdict)
    assert [each.index for each in verdict.outputs[0].worst] == [(0, 1), (1, 2), (1, 0)]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_stray_nan_is_among_the_worst(dtype):
    values = np.full(6, 60000, dtype)
    results = np.array([1, 2, 3, 4, np.nan, 60000], dtype)
    assert (4,) in [each.index for each in verify(Case("identity", {"input1": values}), results).outputs[0].worst]


def test_a_pass_says_so_and_how_much_of_the_bound_was_used():
    case = Case("rsqrt", {"input1": np.float16([0.25, 1])})
    verdict = verify(case, np.float16([2 + 2**-9, 1]))
    assert (verdict.ok, verdict.budget_used, verdict.by_specification) == (True, 0.5, True)
    assert str(verdict).startswith("rsqrt passed\noutput: conforms")
    assert verify(SUM, TOTALS).budget_used is None


@pytest.mark.parametrize(
    ("outputs", "words"),
    [
        (TOTALS.T, "wrong shape: expected (2, 3), got (3, 2)"),
        (TOTALS.reshape(-1), "wrong shape"),
        (TOTALS[None], "wrong shape"),
        (TOTALS[:0], "wrong shape"),
        (TOTALS.astype(np.int64), "wrong type: expected int32, got int64"),
        (TOTALS.astype(np.uint32), "wrong type: expected int32, got uint32"),
        (TOTALS.astype(np.float32), "wrong type: expected int32, got float32"),
        ({"output": None}, "wrong type: expected int32, got NoneType"),
        ({"output": [[1], [2, 3]]}, "wrong type: list is not an array"),
        ({"output": "11"}, "wrong type"),
        ({"result": TOTALS}, "wrong output names: expected ['output'], got ['result']"),
        ({"output": TOTALS, "extra": TOTALS}, "wrong output names"),
        ({}, "wrong output names"),
        (None, "got nothing"),
        ((TOTALS, TOTALS), "got a tuple of 2"),
        ([TOTALS.T], "wrong shape"),
        (TOTALS.tolist(), "wrong type: expected int32, got int64"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_output_of_the_wrong_kind_fails_and_says_so(outputs, words):
    verdict = verify(SUM, outputs)
    assert not verdict.ok
    assert words in str(verdict)


def test_byte_order_and_strides_are_not_part_of_the_type():
    assert verify(SUM, np.asfortranarray(TOTALS.astype(">i4"))).ok
    assert not verify(SUM, TOTALS.byteswap()).ok


def test_the_same_bytes_in_another_float_format_are_the_wrong_type():
    values = array_of([1, 2], "bf16")
    for dtype in (np.float16, np.uint16):
        assert "wrong type: expected bf16" in str(verify(Case("identity", {"input1": values}), values.view(dtype)))


def test_a_narrow_integer_must_be_sign_extended_in_its_wider_array():
    case = Case("identity", {"input1": np.int8([-3])}, dtypes={"input1": "int4"})
    assert verify(case, np.int8([-3])).ok
    assert verify(case, np.array([-3], ml_dtypes.int4)).ok
    assert not verify(case, np.int8([13])).ok


def test_any_byte_but_zero_is_true():
    case = Case("logical_not", {"input1": np.array([False, True])})
    assert verify(case, np.uint8([255, 0]).view(bool)).ok
    assert not verify(case, np.uint8([255, 2]).view(bool)).ok


def test_each_of_several_outputs_is_judged():
    case = Case("rfft2d", {"input_real": np.float32([[[1, 2]]])})
    real, zeros = np.float32([[[3, -1]]]), np.zeros((1, 1, 2), np.float32)
    assert verify(case, {"output_imag": zeros, "output_real": real}).ok
    verdict = verify(case, {"output_real": real, "output_imag": real})
    assert [each.ok for each in verdict.outputs] == [True, False]
    assert not verdict.ok
    assert "wrong output names" in str(verify(case, real))
    assert verify(case, (real, zeros)).ok
    assert not verify(case, [zeros, real]).ok


def test_a_list_output_may_come_whole_or_item_by_item():
    formats = {"input_format": "RGB888", "output_format": "IYUV"}
    case = Case("color_convert", {"input": (np.full((2, 2, 3), (255, 0, 0), np.uint8),)}, formats)
    planes = evaluate(case)["output"]
    assert verify(case, planes).ok
    assert verify(case, [planes]).ok
    assert not verify(case, planes[:2]).ok


def test_one_output_may_come_in_a_list_or_as_its_rows():
    for totals in (TOTALS, TOTALS[:1], TOTALS[0, :1]):
        case = Case("identity", {"input1": totals})
        assert all(verify(case, given).ok for given in ((totals,), [totals], list(totals)))


@pytest.mark.parametrize("policy", [None, "absolute:5:0.9"])
def test_an_unknown_element_fails_whatever_lies_under_its_mask(policy):
    verdict = verify(SUM, np.ma.masked_array(TOTALS, TOTALS == 22), policy)
    assert not verdict.ok
    assert "1 of 6 elements is unknown (x or z)\n  at [0, 1]: expected 22 (0x00000016), got unknown" in str(verdict)
    assert verify(SUM, np.ma.masked_array(TOTALS, False), policy).ok


def test_an_unknown_element_fails_where_any_value_would_pass():
    case, anything = Case("exp", {"input1": np.float32([1000])}), np.float32([-1])
    assert verify(case, anything).ok
    assert not verify(case, np.ma.masked_array(anything, True)).ok


def test_wrong_elements_are_counted_beside_unknown_ones():
    results = np.ma.masked_array(TOTALS + np.int32([1, 0, 0]), [[True, True, False], [False] * 3])
    assert "2 of 6 elements are unknown (x or z), and 1 more out of bounds" in str(verify(SUM, results))


def test_flushed_inputs_are_not_counted_as_wrong_beside_an_unknown_element():
    results = np.ma.masked_array(np.float16([0, 0, 1]), [False, False, True])
    verdict = verify(product([TINY, TINY, 1], [2**10, 2**10, 1]), results)
    assert verdict.outputs[0].problem == "1 of 3 elements is unknown (x or z)"
