"""Packing elements into memory words, and taking them out again.

Words are a matrix of bytes: one row a word, least significant byte first.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import BadArgument, check_choice
from ..numerics.arrays import Array, Shape
from ..numerics.bits import mask
from ..numerics.encoding import decode, encode
from ..numerics.formats import Format, IntegerFormat, storage_bytes
from .opening import SizeMismatch, TypeMismatch

LANE_ORDERS = ("low_first", "high_first")
BYTE_ORDERS = ("little", "big")
WIDEST_WORD = 65536
PACKING_HINT = "if the words are packed, give their width, lanes and lane order"
_BLOCK_BITS = 1 << 22


@dataclass(frozen=True)
class Layout:
    """Where the elements of one format lie. An element wider than a word has one lane that spans several."""

    word_bits: int
    lanes: int
    lane_bits: int
    high_first: bool

    @property
    def span(self) -> int:
        return math.ceil(self.lane_bits / self.word_bits)

    @property
    def word_bytes(self) -> int:
        return math.ceil(self.word_bits / 8)

    def words_for(self, elements: int) -> int:
        return -(-elements // self.lanes) * self.span


@dataclass(frozen=True)
class Packing:
    """How tensors are laid out in hex and raw files. By default each word is one element.

    word_bits: alone, each word takes as many elements as fit, side by side.
    lanes: alone, a word is that many elements wide. With `word_bits`, the word is cut into that many equal
        lanes; elements too wide for such a lane lie side by side instead.
    lane_order: whether the first element is in the least or the most significant lane.
    byte_order: of each word in a raw file.
    """

    word_bits: int | None = None
    lanes: int | None = None
    lane_order: str = "low_first"
    byte_order: str = "little"

    def __post_init__(self) -> None:
        check_choice("lane order", self.lane_order, LANE_ORDERS)
        check_choice("byte order", self.byte_order, BYTE_ORDERS)
        for name, value in (("word_bits", self.word_bits), ("lanes", self.lanes)):
            if value is not None and not (isinstance(value, int) and 1 <= value <= WIDEST_WORD):
                raise BadArgument(f"{name} is a whole number from 1 to {WIDEST_WORD:,}, not {value!r}")
        if self.word_bits and self.lanes and self.lanes > self.word_bits:
            raise BadArgument(f"a word of {self.word_bits} bits cannot have {self.lanes} lanes")

    def layout(self, format: Format, whole_bytes: bool = False) -> Layout:
        """`whole_bytes` is for raw files, where a lone element takes 1, 2, 4 or 8 bytes."""
        bits, word_bits, high_first = format.bits, self.word_bits, self.lane_order == "high_first"
        if word_bits is None:
            lanes = self.lanes or 1
            lane_bits = 8 * storage_bytes(bits) if whole_bytes and self.lanes is None else bits
            word_bits = 8 * math.ceil(lanes * lane_bits / 8) if whole_bytes else lanes * lane_bits
            return Layout(word_bits, lanes, lane_bits, high_first)
        if whole_bytes and word_bits % 8:
            raise BadArgument(f"a raw file's words are whole bytes, not {word_bits} bits")
        if bits > word_bits:
            return Layout(word_bits, 1, math.ceil(bits / word_bits) * word_bits, high_first)
        if self.lanes and word_bits // self.lanes >= bits:
            return Layout(word_bits, self.lanes, word_bits // self.lanes, high_first)
        return Layout(word_bits, word_bits // bits, bits, high_first)


def pack(values: Array, format: Format, layout: Layout) -> Array:
    """Words for the elements in row-major order. A signed integer fills its lane with its sign; the rest is 0."""
    codes = encode(values, format).reshape(-1)
    words = np.empty((layout.words_for(codes.size), layout.word_bytes), np.uint8)
    for elements, rows in _blocks(layout, codes.size):
        words[rows] = _join(_lanes(codes[elements], format, layout, _extends_sign(format)), layout)
    return words


def unpack(words: Array, unknown: Array | None, format: Format, layout: Layout, shape: Shape, name: str) -> Array:
    """The tensor in `words`. An element with a bit set in `unknown` is masked.

    A lane may be filled with zeros or with the sign. Any other bit would be lost, so it is an error.
    """
    _check_spare_bits(words, layout, name)
    codes = np.empty(math.prod(shape), f"u{storage_bytes(format.bits)}")
    masked = np.zeros(codes.size, bool)
    for elements, rows in _blocks(layout, codes.size):
        count = codes[elements].size
        lanes = _split(words[rows], layout)[:count]
        low_bytes = _resized(lanes, codes.itemsize).view(codes.dtype.newbyteorder("<"))
        codes[elements] = low_bytes[:, 0] & mask(format.bits)
        if unknown is not None:
            masked[elements] = _split(unknown[rows], layout)[:count].any(axis=1)
        if layout.lane_bits > format.bits:
            fits = masked[elements] | _fits(lanes, codes[elements], format, layout)
            if not fits.all():
                first = int(np.argmin(fits))
                place = [int(each) for each in np.unravel_index(elements.start + first, shape)]
                problem = f"element {place} is 0x{lanes[first, ::-1].tobytes().hex()}, which {format.name} cannot hold"
                raise TypeMismatch(f"{name}: {problem}")
    values = decode(codes, format).reshape(shape)
    return np.ma.MaskedArray(values, masked.reshape(shape)) if masked.any() else values


def shape_for(words: int, shape: Shape | None, format: Format, layout: Layout, name: str) -> Shape:
    """`shape`, once it is known to take that many words. Without one, every lane is an element."""
    if shape is None:
        shape = (math.ceil(words / layout.span) * layout.lanes,)
    elements = math.prod(shape)
    if words != (needed := layout.words_for(elements)):
        expected = f"{elements:,} elements of {format.name} take {needed:,} words of {layout.word_bits} bits"
        raise SizeMismatch(f"{name}: has {words:,} words, but {expected}; {PACKING_HINT}")
    return shape


def _extends_sign(format: Format) -> bool:
    return isinstance(format, IntegerFormat) and format.signed


def _blocks(layout: Layout, count: int) -> Iterator[tuple[slice, slice]]:
    """Matching slices of elements and words, small enough to spread out into one byte per bit."""
    step = max(_BLOCK_BITS // (layout.word_bits * layout.span), 1) * layout.lanes
    for start in range(0, count, step):
        yield slice(start, start + step), slice(layout.words_for(start), layout.words_for(start + step))


def _lanes(codes: Array, format: Format, layout: Layout, with_sign: bool) -> Array:
    """Each element's lane, as a row of bytes."""
    size = math.ceil(layout.lane_bits / 8)
    filled = decode(codes, format) if with_sign else codes
    own = filled.astype(filled.dtype.newbyteorder("<")).view(np.uint8).reshape(codes.size, filled.itemsize)
    lanes = _resized(own, size)
    if with_sign and size > filled.itemsize:
        lanes[filled < 0, filled.itemsize :] = 0xFF
    lanes[:, -1] &= 0xFF >> (-layout.lane_bits % 8)
    return lanes


def _fits(lanes: Array, codes: Array, format: Format, layout: Layout) -> Array:
    fillings = {False, _extends_sign(format)}
    return np.asarray(np.any([(lanes == _lanes(codes, format, layout, each)).all(axis=1) for each in fillings], axis=0))


def _check_spare_bits(words: Array, layout: Layout, name: str) -> None:
    used = min(layout.word_bits, layout.lanes * layout.lane_bits)
    spare = words[:, used // 8 :].copy()
    spare[:, :1] >>= used % 8
    if spare.any():
        row = int(np.argmax(spare.any(axis=1)))
        raise TypeMismatch(f"{name}: word {row:,} has a bit set above the {used} that hold elements; {PACKING_HINT}")


def _join(lanes: Array, layout: Layout) -> Array:
    lanes = np.concatenate([lanes, np.zeros((-len(lanes) % layout.lanes, lanes.shape[1]), np.uint8)])
    return _regroup(lanes, (layout.lanes, layout.lane_bits), (layout.span, layout.word_bits), layout.high_first)


def _split(words: Array, layout: Layout) -> Array:
    return _regroup(words, (layout.span, layout.word_bits), (layout.lanes, layout.lane_bits), layout.high_first)


def _regroup(rows: Array, source: tuple[int, int], target: tuple[int, int], high_first: bool) -> Array:
    """Read every so many rows as one long number, and cut it up anew. Each side is (rows, bits in a row)."""
    unit = 1 if source[1] % 8 or target[1] % 8 else 8
    order = -1 if high_first else 1
    pieces = np.unpackbits(rows, axis=1, count=source[1], bitorder="little") if unit == 1 else rows[:, : source[1] // 8]
    numbers = pieces.reshape(-1, source[0], source[1] // unit)[:, ::order].reshape(-1, math.prod(source) // unit)
    numbers = _resized(numbers, math.prod(target) // unit)
    pieces = numbers.reshape(-1, target[0], target[1] // unit)[:, ::order].reshape(-1, target[1] // unit)
    return np.packbits(pieces, axis=1, bitorder="little") if unit == 1 else pieces


def _resized(matrix: Array, columns: int) -> Array:
    """A copy with that many columns, cut or filled with zeros on the right."""
    resized = np.zeros((len(matrix), columns), np.uint8)
    resized[:, : matrix.shape[1]] = matrix[:, :columns]
    return resized
