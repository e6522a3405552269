"""Hex files as simulators and people write them."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refmodel.errors import BadFile
from refmodel.tensors.files import read_tensor
from refmodel.tensors.words import Packing


@pytest.fixture
def read(tmp_path):
    def read(text, format="int16", shape=(3,), **packing):
        (tmp_path / "dump.hex").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_tensor(tmp_path / "dump.hex", format, shape, packing=Packing(**packing))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "0001\nfffe\n00ab\n",
        "\ufeff0001\r\nFFFE\r\n00aB",
        "// 0x00000000\r1\rfffe\rab\r",
        "1 ff_fe\t\f00_ab_\n\n\n",
        "/* 12\n34 // */ 1 /**/fffe// x z é /*\nab /* @5 */",
        "1/* no space */fffe ab",
        "@0 1\n@0001 fffe\n@2\nab",
        "@2 ab @0_0 1 fffe",
        "00000001 fffffffe 000000ab",
        "00000001 0000fffe 000000ab",
        "1 fffffffffffffffe ab",
        "1 fffe ab xxxx xxxx",
        b"// caf\xe9\n1 /* \xb5*/ fffe ab",
    ],
)
def test_every_spelling_gives_the_same_values(read, text):
    values = read(text)
    assert type(values) is np.ndarray
    assert values.tolist() == [1, -2, 171]


@pytest.mark.parametrize(
    ("text", "format", "packing", "values"),
    [
        ("0001 00x2 ZZZZ", "int16", {}, [1, None, None]),
        ("xx03z201", "int8", {"word_bits": 32}, [1, None, 3]),
        ("xx030201", "int8", {"word_bits": 32}, [1, 2, 3]),
        ("x01", "int8", {"word_bits": 32}, [1, None, None]),
        ("xxxxxx01 2 3", "int8", {}, [None, 2, 3]),
        ("1 X 0", "bool", {}, [True, None, False]),
        ("0001 0000 0002 x000 0003 0000", "int32", {"word_bits": 16}, [1, None, 3]),
        ("3f80 4000 7fxx", "bf16", {}, [1.0, 2.0, None]),
    ],
)
def test_an_unknown_digit_masks_only_its_element(read, text, format, packing, values):
    found = read(text, format, **packing)
    pairs = zip(np.ma.getdata(found).tolist(), np.ma.getmaskarray(found), strict=True)
    assert [None if masked else value for value, masked in pairs] == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has 0 words, but 3 elements of int16 take 3"),
        ("1 2", "has 2 words"),
        ("1 2 3 4", "has 4 words"),
        ("1 2 3 x4", "has 4 words"),
        ("1\n/* a\nb */ 2g 3", "line 3: '2g' has 'g'"),
        ("1, 2, 3", "has ','"),
        ("1 -2 3", "has '-'"),
        ("1 2@2 3", "has '@'"),
        ("1 2 UUUU", "has 'U'"),
        ("0x01 0x02 0x03", "leave the 0x out"),
        ("1 2\n3 /* cut", "line 2: this /* is never closed"),
        ("1 2 @3 3", "nothing is at @2"),
        ("@10 1 2 3", "nothing is at @0"),
        ("1 2\n@1 3", "line 2: '3' is at address @1, which is given twice"),
        ("1 2 @fffffffffff 3", "nothing is at @2"),
        ("1 2 @ffffffffffffffff 3", "far past the end"),
        ("1 2 @10000000000000002 3", "far past the end"),
        ("1 2 @x 3", "not an address"),
        ("1 2 3 @", "not an address"),
        ("1 2 10003", "element [2] is 0x010003, which int16 cannot hold"),
        ("1 2 ffff0003", "int16 cannot hold"),
        ("1 2 " + "f" * 5000, "is over 16 bits"),
        ("// dump\r\n1 2 3".encode("utf-16"), "save the file as ASCII or UTF-8"),
        ("1 2 3".encode("utf-16")[:-1], "save the file as ASCII or UTF-8"),
        ("1 2 3".encode("utf-16-be"), "save the file as ASCII or UTF-8"),
        (b"1\xa02 3", "save the file as ASCII or UTF-8"),
    ],
)
def test_a_wrong_file_is_refused_with_its_name_and_the_cause(read, text, message):
    with pytest.raises(BadFile, match=rf"dump\.hex.*{re.escape(message)}"):
        read(text)


def test_a_bit_outside_the_lanes_is_not_dropped(read):
    with pytest.raises(BadFile, match="word 0 has a bit set above the 18"):
        read("40000", "int6", word_bits=20)


def plain_read(text):
    """A character at a time. Gives None for a file that must be refused."""
    memory, address, token, at = {}, 0, "", 0
    text += "\n"
    while at < len(text):
        closing = {"//": "\n", "/*": "*/"}.get(text[at : at + 2])
        if not closing and text[at] not in " \n":
            token, at = token + text[at].strip("_"), at + 1
            continue
        if closing and closing not in text[at + 2 :]:
            return None
        at = text.index(closing, at + 2) + len(closing) if closing else at + 1
        if re.fullmatch("@[0-9a]+", token):
            address = int(token[1:], 16)
        elif re.fullmatch("[0-9az]+", token) and address not in memory:
            memory[address], address = None if "z" in token else int(token, 16), address + 1
        elif token:
            return None
        token = ""
    return [memory[each] for each in sorted(memory)] if set(memory) == set(range(len(memory))) else None


PIECES = ["1", "a", "0", "z", "_", " ", " ", " ", "\n", "\n", " @1 ", " @2 ", "@", "//", "/*", "*/", "/* 1 */"]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_read_as_a_plain_scanner_reads_it(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.hex"
    path.write_text(text)
    try:
        values = read_tensor(path, "uint64").tolist()
    except BadFile:
        values = None
    assert values == plain_read(text)
