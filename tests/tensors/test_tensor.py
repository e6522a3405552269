import copy

import numpy as np
import pytest

from refmodel import LimitExceeded, Tensor, cast, ops
from refmodel.errors import BadArgument
from refmodel.numerics.data_types import Quantization
from refmodel.tensors.tensor import aligned_text, display_width


def test_it_is_a_thin_layer_over_its_array():
    array = np.int32([[1, 2], [3, 4]])
    tensor = Tensor(array)
    assert np.asarray(tensor) is array and not np.shares_memory(np.array(tensor), array)
    assert np.asarray(tensor, float).dtype == float
    tensor[0, 1] = 7
    assert array[0, 1] == tensor[0, 1] == 7
    assert ops.add(tensor, tensor).tolist() == [[2, 14], [6, 8]]


def test_channels_are_not_part_of_the_shape():
    tensor = Tensor.zeros((4, 6), "RGB888")
    assert (tensor.shape, tensor.size, tensor.element_size, tensor.nbytes) == ((4, 6), 24, 3, 72)
    assert (tensor.data_type.name, tensor.copy().image_format.name) == ("U8", "RGB888")
    assert Tensor.zeros((5,), "F32", channels=2).array.shape == (5, 2)


def test_byte_sizes_pass_32_bits():
    assert Tensor(np.broadcast_to(np.float32(0), (2**16, 2**16))).nbytes == 2**34
    with pytest.raises(LimitExceeded):
        Tensor.zeros((2**16, 2**16), "F32")


def test_a_layout_change_keeps_coordinates_and_channel_scales():
    parameters = Quantization([1, 2, 4], axis=1)
    first = Tensor(np.arange(120).reshape(2, 3, 4, 5), "QSYMM8_PER_CHANNEL", quantization=parameters)
    last = first.to_layout("NHWC")
    assert (last.shape, last.quantization.axis) == ((2, 4, 5, 3), 3)
    assert last.at(n=1, c=2, h=0, w=3) == first.at(n=1, c=2, h=0, w=3) == 103
    assert np.array_equal(last.real_values(), first.real_values().transpose(0, 2, 3, 1))
    assert np.array_equal(last.to_layout("NCHW"), first)
    assert {each.layout for each in (last.copy(), copy.copy(last), last.astype("F16"))} == {"NHWC"}


def test_converting_copies_keep_real_values():
    tensor = Tensor(np.float32([0.3, -1.25, 100]))
    quantized = tensor.astype("QASYMM8", Quantization(0.5, 100))
    assert quantized[:].tolist() == [101, 97, 255]
    assert quantized.astype("QSYMM16", Quantization(0.25))[:].tolist() == [2, -6, 310]
    assert quantized.astype("fixed8.4")[:].tolist() == [8, -24, 127]
    assert Tensor([8, -24], "fixed8.4").astype("BFLOAT16")[:].tolist() == [0.5, -1.5]
    assert tensor.astype("S8", rounding="down")[:].tolist() == [0, -2, 100]
    assert not np.shares_memory(tensor.astype("F32").array, tensor.array)


def test_printing_is_aligned():
    assert str(Tensor(np.int8([[1, -100], [20, 3]]))) == "Tensor(S8, shape=(2, 2), NCHW)\n   1 -100\n  20    3"
    assert aligned_text(cast([[[1.5]], [[-2]]], "fp8e4m3"), width=5) == "  1.5\n\n -2.0"
    assert aligned_text(np.uint32([2**32 - 1, 0]), separator=",") == "4294967295,         0"
    assert display_width(np.float32([0.1, 12])) == 4
    assert len(str(Tensor(np.zeros((500, 500))))) < 500


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tensor([8], "int4"), "cannot hold"),
        (lambda: Tensor([0.1], "F16"), "cannot hold"),
        (lambda: Tensor([1], "QASYMM8"), "needs a quantization"),
        (lambda: Tensor([1], layout="NWHC"), "layout"),
        (lambda: Tensor([[1, 2]], "RGB888"), "3 channels"),
        (lambda: Tensor([[1]], "NV12"), "2 planes"),
        (lambda: Tensor([1]).to_layout("NHWC"), "3 or 4 axes"),
        (lambda: Tensor([[[1]]]).at(c=0, h=0), "c, h, w"),
        (lambda: Tensor([1], "U8").__setitem__(0, 256), "cannot hold"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(BadArgument, match=message):
        call()
