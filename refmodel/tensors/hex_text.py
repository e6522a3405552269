"""The text of `$readmemh` and `$writememh` (IEEE 1364-2005, section 17.2.9)."""

import math
import re
from dataclasses import dataclass, replace
from typing import BinaryIO, NoReturn

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..limits import check_limit, check_tensor_size
from ..numerics.arrays import Array, Shape
from ..numerics.formats import Format
from .opening import BadSyntax, SizeMismatch, size_of
from .words import PACKING_HINT, Layout, pack, shape_for, unpack

# Past this much text beside the digits, a file is not a dump of the tensor that was asked for.
SPARE_BYTES, SPARE_BYTES_PER_WORD = 1 << 24, 256

# A character's class is its value if it is a digit, or else one of these.
_UNKNOWN, _AT, _SPACE, _OTHER = 16, 32, 64, 128
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_CLASSES = np.full(256, _OTHER, np.uint8)
_CLASSES[_DIGITS] = _CLASSES[list(b"0123456789ABCDEF")] = range(16)
_CLASSES[list(b"xXzZ")], _CLASSES[ord("@")], _CLASSES[list(b" \t\n\f\v")] = _UNKNOWN, _AT, _SPACE
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(\*/|\Z)", re.DOTALL)
_DIGITS_OF_64_BITS = 16


def hex_bytes(values: Array, format: Format, layout: Layout) -> bytes:
    """One word a line, at its full width, with no comments or addresses."""
    words, width = pack(values, format, layout)[:, ::-1], math.ceil(layout.word_bits / 4)
    lines = np.full((len(words), 2 * layout.word_bytes + 1), ord("\n"), np.uint8)
    lines[:, 0:-1:2], lines[:, 1:-1:2] = _DIGITS[words >> 4], _DIGITS[words & 15]
    return lines[:, -width - 1 :].tobytes()


def read_hex(file: BinaryIO, name: str, format: Format, layout: Layout, shape: Shape | None) -> Array:
    """The tensor in a hex file, as a masked array if any element has an x or z digit."""
    width, size = math.ceil(layout.word_bits / 4), size_of(file)
    needed = None if shape is None else layout.words_for(math.prod(shape))
    if needed is not None and size > SPARE_BYTES + needed * (width + SPARE_BYTES_PER_WORD):
        raise SizeMismatch(f"{name}: has {size:,} bytes, far more than {needed:,} words take")
    check_limit("tensor_bytes", size, name)
    # A simulator copies paths and dates into comments in any 8-bit encoding. Outside a comment, U+FFFD is refused.
    words = _words_by_address(_tokens(file.read().decode("utf-8-sig", "replace"), name))
    if needed is not None and len(words) > needed and words[needed:].all_unknown():
        words = words[:needed]  # the rest of a larger memory, never written
    shape = shape_for(len(words), shape, format, layout, name)
    words.refuse(words.lengths > max(width, _DIGITS_OF_64_BITS), f"is over {layout.word_bits} bits; {PACKING_HINT}")
    longest = int(words.lengths.max(initial=width))
    if layout.lanes == layout.span == 1 and (longest > width or layout.lane_bits == format.bits):
        # A lone element may have been printed from a wider variable, with its sign extended.
        layout = replace(layout, word_bits=4 * longest, lane_bits=4 * longest)
    check_tensor_size((len(words),), longest // 2, name)
    digits = words.digits(longest + longest % 2)
    unknown = digits == _UNKNOWN
    unknown_bits = _as_bytes(unknown * np.uint8(15)) if unknown.any() else None
    return unpack(_as_bytes(digits & 15), unknown_bits, format, layout, shape, name)


@dataclass(frozen=True)
class _Tokens:
    """Runs of characters in a text without comments or underscores, which keeps its line breaks."""

    name: str
    text: str
    classes: Array
    starts: Array
    lengths: Array

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Array | slice) -> "_Tokens":
        return replace(self, starts=self.starts[index], lengths=self.lengths[index])

    def digits(self, width: int) -> Array:
        """Each token's last `width` digits. Like a Verilog number, it is filled with x if it starts with x."""
        padded = np.concatenate([np.zeros(width, np.uint8), self.classes])
        digits = sliding_window_view(padded, width)[self.starts + self.lengths]
        filling = self.classes[self.starts] & _UNKNOWN
        return np.where(np.arange(width, 0, -1) > self.lengths[:, None], filling[:, None], digits)

    def all_unknown(self) -> bool:
        known_before = np.concatenate([[0], np.cumsum(self.classes < _UNKNOWN, dtype=np.uint32)])
        return bool((known_before[self.starts] == known_before[self.starts + self.lengths]).all())

    def refuse(self, wrong: Array, problem: str) -> None:
        if wrong.any():
            self.fail(int(np.argmax(wrong)), problem)

    def fail(self, number: int, problem: str) -> NoReturn:
        start, length = int(self.starts[number]), int(self.lengths[number])
        token = self.text[start : start + min(length, 40)] + "…" * (length > 40)
        raise BadSyntax(f"{self.name}, line {_line(self.text, start)}: {token!r} {problem}")


def _tokens(text: str, name: str) -> _Tokens:
    def blank(comment: re.Match[str]) -> str:
        if comment[1] == "":
            raise BadSyntax(f"{name}, line {_line(comment.string, comment.start())}: this /* is never closed")
        return " " + "\n" * comment[0].count("\n")

    text = _COMMENT.sub(blank, text.replace("\r\n", "\n").replace("\r", "\n")).replace("_", "")
    classes = _CLASSES[np.frombuffer(text.encode("ascii", "replace"), np.uint8)]
    edges = np.flatnonzero(np.diff(classes == _SPACE, prepend=True, append=True))
    tokens = _Tokens(name, text, classes, edges[::2], edges[1::2] - edges[::2])
    misplaced = (classes == _OTHER) | (classes == _AT)
    misplaced[tokens.starts] = classes[tokens.starts] == _OTHER
    if misplaced.any():
        position = int(np.argmax(misplaced))
        number = int(np.searchsorted(tokens.starts, position, "right")) - 1
        advice = "; save the file as ASCII or UTF-8" if text[position] in "\0\ufffd" else ""
        tokens.fail(number, f"has {text[position]!r}, which is not a hex digit, x or z{advice}")
    return tokens


def _words_by_address(tokens: _Tokens) -> _Tokens:
    """The words, in the order of their addresses, which must run from 0 with no gap or repeat."""
    is_address = tokens.classes[tokens.starts] == _AT
    words = tokens[~is_address] if is_address.any() else tokens
    _refuse_prefixes(words)
    if not is_address.any():
        return words
    # Each address line starts a run of words, as does the start of the file.
    firsts = np.concatenate([[0], np.cumsum(~is_address)[is_address]])
    bases = np.concatenate([[0], _addresses(tokens[is_address])])
    addresses = np.repeat(bases - firsts, np.diff(firsts, append=len(words))) + np.arange(len(words))
    order = np.argsort(addresses, kind="stable")
    words, addresses = words[order], addresses[order]
    if (wrong := addresses != np.arange(len(words))).any():
        first = int(np.argmax(wrong))
        fault = "is given twice" if addresses[first] < first else f"leaves a gap: nothing is at @{first:x}"
        words.fail(first, f"is at address @{addresses[first]:x}, which {fault}")
    return words


def _refuse_prefixes(words: _Tokens) -> None:
    """`0x1f` is a valid word with an unknown digit. Dropping the prefix could hide a bus that is truly unknown."""
    if len(words) > 1 and (words.lengths > 2).all():
        first, second, third = (words.classes[words.starts + offset] for offset in range(3))
        if ((first == 0) & (second == _UNKNOWN) & (third < _UNKNOWN)).all():
            words.fail(0, "starts with 0x, as every word does, but x is an unknown digit here; leave the 0x out")


def _addresses(lines: _Tokens) -> Array:
    numbers = replace(lines, starts=lines.starts + (lines.lengths > 1), lengths=lines.lengths - 1)
    digits = numbers.digits(_DIGITS_OF_64_BITS)
    lines.refuse((numbers.lengths == 0) | (digits == _UNKNOWN).any(axis=1), "is not an address such as @1f")
    lines.refuse((numbers.lengths > _DIGITS_OF_64_BITS) | (digits[:, 0] > 0), "is far past the end of any tensor")
    return np.ascontiguousarray(_as_bytes(digits)).view("<i8")[:, 0]


def _as_bytes(digits: Array) -> Array:
    return np.asarray(digits[:, -2::-2] << 4 | digits[:, ::-2])


def _line(text: str, position: int) -> str:
    return str(text.count("\n", 0, position) + 1)
