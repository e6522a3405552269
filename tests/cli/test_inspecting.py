"""The commands `compare`, `show`, `case` and `export`."""

import shlex
import sys

import ml_dtypes
import numpy as np
import pytest
from handoff_cases import invalid_addition, unsigned_rescale

from refmodel import Case, Policy, load_vectors
from refmodel.cli.main import main
from refmodel.target import Target
from refmodel.vectors.writing import save_vectors


@pytest.fixture
def refmodel(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder of sample files, and gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    np.save("bf16.npy", np.array([[1.5, -2], [0, 3]], ml_dtypes.bfloat16))
    np.save("wide.npy", np.float32([1.5, -2, 0, 3]))
    np.save("int8.npy", np.int8([[1, -2, 3]]))
    np.array([0x3FC0, 0xC000, 0, 0x4040], "<u2").tofile("same.bin")
    texts = {"same.hex": "3fc0 c000 0 4040", "off.hex": "3fc0 c001 0 4040", "x.hex": "3fc0 c000 xxxx 4040"}
    for name, text in (texts | {"packed.hex": "c0003fc0 40400000", "empty.hex": "", "dump.txt": "38 b8"}).items():
        (tmp_path / name).write_text(text)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["refmodel", *shlex.split(line)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("compare bf16.npy same.hex", 0, "passed, 4 elements of bf16"),
        ("compare same.bin bf16.npy", 0, "passed"),
        ("compare wide.npy bf16.npy --format bf16", 0, "passed"),
        ("compare bf16.npy packed.hex --lanes 2", 0, "passed"),
        ("compare bf16.npy off.hex", 1, "at [0, 1]: expected -2 (0xc000), got -2.016 (0xc001)"),
        ("compare same.hex off.hex --format bf16 --policy ulp:1", 0, "policy ulp:1"),
        ("compare bf16.npy x.hex --policy absolute:9:0.9", 1, "x or z"),
        ("compare x.hex bf16.npy", 2, "x.hex: element [1, 0] is unknown"),
        ("compare bf16.npy packed.hex", 2, "has 2 words"),
        ("compare same.hex same.bin", 2, "does not say its format"),
        ("compare empty.hex empty.hex --format int8", 2, "nothing to compare"),
        ("compare bf16.npy absent.npy", 2, "absent.npy: no such file"),
        ("show bf16.npy", 0, "bf16.npy: bf16, shape [2, 2]\n  [0, 0]  1.5 (0x3fc0)\n  [0, 1]  -2 (0xc000)\n"),
        ("show same.bin --format bf16 --shape 2x2 --start 3", 0, "2]\n  [1, 1]  3 (0x4040)\n  … 1 of 4 shown"),
        ("show x.hex --format fixed16.15", 0, "[1]  -16384 = -0.5 (0xc000)\n  [2]  unknown (x or z)"),
        ("show dump.txt --kind hex --format fp8e4m3", 0, "[0]  1 (0x38)\n  [1]  -1 (0xb8)"),
        ("show dump.txt --format int8", 2, "or give its kind"),
        ("show bf16.npy --shape 2by2", 2, "not a shape"),
    ],
)
def test_tensor_files_are_compared_and_shown(refmodel, line, status, text):
    found, printed = refmodel(line)
    assert text in printed
    assert found == status


def test_a_set_is_listed_and_its_cases_shown(refmodel):
    tie = Case("add", {"input1": np.float16([1]), "input2": np.float16([2**-11])}, id="tie")
    save_vectors([tie, invalid_addition(), unsigned_rescale()], "set")
    assert [line.split()[0] for line in refmodel("show set")[1].splitlines()] == ["invalid", "tie", "unsigned"]
    assert "[0]  1 (0x3c00)  legal: 1 (0x3c00) to 1.001 (0x3c01)" in refmodel("show set tie")[1]
    assert "expected output: uint8, shape [3]\n  [0]  2 (0x02)\n  [1]  200 (0xc8)" in refmodel("show set 'uns*'")[1]
    assert "must refuse it [rule: broadcast_shape]" in refmodel("show set invalid")[1]
    assert "did you mean 'tie'" in refmodel("show set ties")[1]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "rescale --input input=int8.npy --input multiplier=0x40000000 --input shift=29 --input output_zp=-1 "
            "--attr rounding_mode=double_round --attr scale32=True --dtype output=int8",
            [[1, -5, 5]],
        ),
        ("concat --input input1=int8.npy --input input1=int8.npy --attr axis=0", [[1, -2, 3]] * 2),
        ("transpose --input input1=bf16.npy --attr perms=1,0", [[1.5, 0], [-2, 3]]),
        ("reshape --input input1=wide.npy --dtype input1=bf16 --input shape=[2,2]", [[1.5, -2], [0, 3]]),
        (
            "clamp --input input=same.hex --dtype input=bf16 --shape input=1x4 --attr min_val=-inf --attr max_val=2",
            [[1.5, -2, 0, 2]],
        ),
        ("const --attr values=int8.npy", [[1, -2, 3]]),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_own_inputs_become_a_stored_case(refmodel, arguments, expected):
    status, printed = refmodel(f"case {arguments} -o set")
    assert status == 0, printed
    (case,) = load_vectors("set")
    assert case.stored()["output"].expected.tolist() == expected


def test_adding_a_case_keeps_the_others_as_they_were(refmodel, tmp_path):
    save_vectors([unsigned_rescale(), invalid_addition()], "set", "mine", Target(policy=Policy.parse("absolute:3")))
    before = (tmp_path / "set/manifest.json").read_text().splitlines()
    line = "case abs --input input1=wide.npy -o set"
    assert [refmodel(line + extra)[0] for extra in ("", "", " --id abs-0", " --id abs-0 --replace")] == [0, 0, 2, 0]
    assert set((tmp_path / "set/manifest.json").read_text().splitlines()) > set(before)
    cases = load_vectors("set")
    assert [case.id for case in cases] == ["abs-0", "abs-1", "invalid", "unsigned"]
    assert cases[-1].stored()["output"].bounds.low.tolist() == [0, 197, 251]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("abz --input input1=wide.npy", "did you mean 'abs'"),
        ("abs --input wide.npy", "takes NAME=VALUE"),
        ("abs --input input=wide.npy", "did you mean 'input1'"),
        ("abs --input input1=absent.npy", "absent.npy: no such file"),
        ("abs --input input1=wide.npy --input input1=wide.npy", "input1 twice"),
        ("abs --input input1=x.hex --dtype input1=bf16", "is unknown"),
        ("abs --input input1=wide.npy --dtype input1=int32", "holds float32, not int32"),
        ("concat --input input1.1=wide.npy --attr axis=0", "input1.0 is due"),
        ("transpose --input input1=bf16.npy --attr perms=0,0", "[rule:"),
    ],
)
def test_a_wrong_case_is_refused_and_loses_nothing(refmodel, arguments, message):
    save_vectors([unsigned_rescale()], "set")
    status, printed = refmodel(f"case {arguments} -o set")
    assert message in printed
    assert status == 2
    assert [case.stored()["output"].shape for case in load_vectors("set")] == [(3,)]


def test_export_selects_and_packs(refmodel, tmp_path):
    save_vectors([unsigned_rescale(), invalid_addition()], "set")
    assert refmodel("export set --format memh --op rescale --word-bits 32 --lane-order high_first -o out")[0] == 0
    assert (tmp_path / "out/cases.txt").read_text() == "unsigned\n"
    assert (tmp_path / "out/unsigned/input.hex").read_text() == "01647f00\n"
    assert refmodel("export set --format memh --case 'none*' -o out")[0] == 2
    assert refmodel("export set --format memh --case unsigned --case typo -o out")[0] == 2
    assert "did you mean 'add'" in refmodel("export set --format memh --op rescale --op addd -o out")[1]
