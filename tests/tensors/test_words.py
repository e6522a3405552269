"""Packed words, against Python's own integers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refmodel.errors import BadArgument
from refmodel.numerics.encoding import decode, encode
from refmodel.numerics.formats import IntegerFormat, get_format
from refmodel.tensors import words
from refmodel.tensors.files import read_tensor, tensor_bytes, write_tensor
from refmodel.tensors.opening import SizeMismatch, TypeMismatch
from refmodel.tensors.words import Packing

FORMATS = ["bool", "int4", "uint5", "fp4e2m1", "fp6e2m3", "int8", "fp8e5m2", "bf16", "fixed18.7", "int48", "fp64"]


@pytest.mark.parametrize(
    ("format", "values", "packing", "text"),
    [
        ("int8", [1, -2], Packing(), "01 fe"),
        ("int4", [1, 2, -1], Packing(lanes=2), "21 0f"),
        ("int4", [1, 2, -1], Packing(lanes=2, lane_order="high_first"), "12 f0"),
        ("int6", [1, 2, 3, -1], Packing(24), "fc3081"),
        ("int6", [1, -2, 3], Packing(16), "0f81 0003"),
        ("int8", [1, -2], Packing(32, 2), "fffe0001"),
        ("uint8", [1, 254], Packing(32, 2), "00fe0001"),
        ("int32", [1, 2, 3], Packing(64, 8), "0000000200000001 0000000000000003"),
        ("int48", [-2], Packing(), "fffffffffffe"),
        ("int48", [0x123456789ABC], Packing(32), "56789abc 00001234"),
        ("int48", [-2], Packing(32, lane_order="high_first"), "ffffffff fffffffe"),
        ("int48", [1, -1], Packing(96), "ffffffffffff000000000001"),
        ("bool", [1, 0, 0, 1, 1], Packing(8), "19"),
        ("bf16", [1.5, -0.0], Packing(64, 2), "0000800000003fc0"),
    ],
)
def test_hex_words_have_the_documented_layout(format, values, packing, text):
    record = get_format(format)
    assert tensor_bytes(np.array(values, record.dtype), record, "hex", packing).decode().split() == text.split()


@pytest.mark.parametrize(
    ("format", "values", "packing", "data"),
    [
        ("int4", [1, -1], Packing(), "01ff"),
        ("int4", [1, -1, 2], Packing(8), "f102"),
        ("int48", [-2], Packing(), "feffffffffffffff"),
        ("int48", [-2], Packing(lanes=1), "feffffffffff"),
        ("int6", [1, 2, 3, -1], Packing(lanes=4), "8130fc"),
        ("int16", [0x0102], Packing(byte_order="big"), "0102"),
        ("bool", [1, 0], Packing(), "0100"),
    ],
)
def test_raw_words_have_the_documented_layout(format, values, packing, data):
    record = get_format(format)
    assert tensor_bytes(np.array(values, record.dtype), record, "bin", packing).hex() == data


def plain_words(codes, format, layout):
    negative = isinstance(format, IntegerFormat) and format.signed
    lanes = [(c - (c >> format.bits - 1 << format.bits) * negative) % 2**layout.lane_bits for c in codes]
    lanes += [0] * (-len(lanes) % layout.lanes)
    order = -1 if layout.high_first else 1
    for at in range(0, len(lanes), layout.lanes):
        number = sum(lane << n * layout.lane_bits for n, lane in enumerate(lanes[at : at + layout.lanes][::order]))
        yield from [number >> n * layout.word_bits & 2**layout.word_bits - 1 for n in range(layout.span)][::order]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from(FORMATS),
    st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=12),
    st.none() | st.integers(5, 200),
    st.none() | st.integers(1, 5),
    st.sampled_from(words.LANE_ORDERS),
)
def test_any_packing_matches_plain_integers_and_reads_back(tmp_path_factory, name, numbers, width, lanes, order):
    format, folder = get_format(name), tmp_path_factory.getbasetemp()
    codes = [number % 2**format.bits for number in numbers]
    values, packing = decode(np.array(codes, np.uint64), format), Packing(width, lanes, order)
    written = [int(word, 16) for word in tensor_bytes(values, format, "hex", packing).split()]
    assert written == list(plain_words(codes, format, packing.layout(format)))
    for path, each in (("words.hex", packing), ("words.bin", Packing(width and 8 * width, lanes, order, "big"))):
        write_tensor(folder / path, values, format, packing=each)
        assert encode(read_tensor(folder / path, format, values.shape, packing=each), format).tolist() == codes


@pytest.mark.parametrize("packing", [Packing(20), Packing(4), Packing(64, 3, "high_first")])
def test_blocks_do_not_change_the_words(packing, monkeypatch, tmp_path):
    values, format = np.arange(-31, 32, dtype=np.int8), get_format("int6")
    whole = tensor_bytes(values, format, "hex", packing)
    monkeypatch.setattr(words, "_BLOCK_BITS", 130)
    write_tensor(tmp_path / "a.hex", values, format, packing=packing)
    assert (tmp_path / "a.hex").read_bytes() == whole
    assert read_tensor(tmp_path / "a.hex", format, (63,), packing=packing).tolist() == values.tolist()


@pytest.mark.parametrize(
    ("data", "format", "shape", "error", "message"),
    [
        (b"\1\2\3", "int16", (2,), SizeMismatch, "has 3 bytes, but 2 elements of int16 take 4"),
        (b"\1\2\3", "int16", None, SizeMismatch, "not a whole number"),
        (b"\1\x17", "int4", (2,), TypeMismatch, r"element \[1\] is 0x17"),
        (b"\2", "bool", (1,), TypeMismatch, "bool cannot hold"),
    ],
)
def test_a_wrong_raw_file_is_refused(tmp_path, data, format, shape, error, message):
    (tmp_path / "a.bin").write_bytes(data)
    with pytest.raises(error, match=message):
        read_tensor(tmp_path / "a.bin", format, shape)


@pytest.mark.parametrize("settings", [{"word_bits": 0}, {"word_bits": 4, "lanes": 5}, {"lane_order": "up"}])
def test_a_packing_that_makes_no_sense_is_refused(settings):
    with pytest.raises(BadArgument):
        Packing(**settings)


def test_python_numbers_are_written_if_they_fit(tmp_path):
    write_tensor(tmp_path / "a.hex", [1.5, -2], "bf16")
    assert read_tensor(tmp_path / "a.hex", "bf16", 2).tolist() == [1.5, -2]
    with pytest.raises(ValueError, match="cannot hold"):
        write_tensor(tmp_path / "a.hex", [300], "int8")
