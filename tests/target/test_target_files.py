"""Reading target files."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refmodel import Arithmetic, Case, Policy
from refmodel.errors import BadArgument, BadFile
from refmodel.target import load_target
from refmodel.target.reading import parse_target

FIXTURE = Path(__file__).parents[1] / "fixtures/targets/format1.toml"


def unary(op, dtype, output=None, name=""):
    inputs = {"input" if op == "cast" else "input1": np.ones(1, dtype)}
    return Case(op, inputs, dtypes={"output": output} if output else {}, id=name)


def test_a_file_of_format_1_opens_whole():
    target = load_target(FIXTURE)
    assert (target.name, target.profiles) == ("NPU révision 2", ("PRO-INT", "PRO-FP", "EXT-DOUBLEROUND"))
    assert target.claims(unary("exp", "float16"))
    assert target.why_not(unary("cast", "float32", "bf16")) == "the target does not claim EXT-BF16"
    assert target.policy_for(unary("exp", "float16")) == Policy("ulp", 2)
    assert target.policy_for(unary("log", "float32")) == Policy("relative", 0.001, 0.01)
    assert target.policy_for(unary("exp", "float32")) == Policy("exact")
    assert target.arithmetic_for(unary("cast", "float32", "fp16")) == Arithmetic("toward_zero", subnormals="flush")
    assert target.arithmetic_for(unary("cast", "float32", "int8")) == Arithmetic(subnormals="flush")
    assert [each.reason for each in target.waivers_for(unary("sin", "float32", name="sin-fp32-domain"))] == [
        "Erratum 12"
    ]
    assert not target.waivers_for(unary("sin", "float32", name="sin-fp32-shapes"))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.rstrip().replace(b" = ", b"\t=\t"),
        lambda text: text.replace(b"PRO-INT", b"pro-int").replace(b'"exp"', b'"EXP"').replace(b'"fp16"', b'"Float16"'),
    ],
)
def test_a_file_as_people_save_it_is_the_same_target(resave, tmp_path):
    (tmp_path / "target.toml").write_bytes(resave(FIXTURE.read_bytes()))
    assert load_target(tmp_path / "target.toml") == load_target(FIXTURE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"format = 2", "newer refmodel"),
        (b'format = "1"', "without quotes"),
        (b'profile = ["PRO-INT"]', "did you mean 'profiles'"),
        (b'profiles = ["PRO-FLOAT"]', "PRO-FLOAT"),
        (b'policy = "ulp"', "needs a tolerance"),
        (b'[[waiver]]\nop = "add"', "needs a reason"),
        (b'[[waiver]]\nreason = "all"', "needs op, dtype, types or case"),
        (b'[[waiver]]\nop = "ad"\nreason = "x"', "number 1: unknown operator 'ad'"),
        (b'[[tolerance]]\nop = "exp"\npolicy = "ulp"\ntolerance = "2"', "must be numbers"),
        (b'[[tolerance]]\ntypes = { inptu = "fp32" }\npolicy = "exact"', "inptu"),
        (b"name = NPU", "not valid TOML.*line 1"),
        ('name = "x"'.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(text, words, tmp_path):
    (tmp_path / "target.toml").write_bytes(text)
    with pytest.raises(BadFile, match=f"target.toml: .*{words}"):
        load_target(tmp_path / "target.toml")


KEYS = "format name profiles policy tolerance share arithmetic waiver op dtype types case reason rounding overflow"
KEYS += " subnormals accumulator dialect cast input order fused block alignment_bits"
WORDS = st.sampled_from([*KEYS.split(), "fp32", "int8", "up", "wrap", "ulp:2", "h100", "litert", "PRO-INT", ""])
VALUES = st.recursive(
    WORDS | st.integers() | st.floats() | st.booleans() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(["policy", "profiles", "tolerance", "arithmetic", "waiver"]), VALUES)
def test_any_toml_is_a_usable_target_or_a_clear_error(key, value):
    target = None
    with suppress(BadArgument):
        target = parse_target({key: value})
    if target is not None:
        case = unary("cast", "float32", "int8")
        assert isinstance(target.policy_for(case), Policy | None)
        assert isinstance(target.arithmetic_for(case), Arithmetic | None)
