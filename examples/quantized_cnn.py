"""Build a small int8 CNN as a TOSA graph, run it on a faulty device, and find the operator at fault.

python examples/quantized_cnn.py          # needs nothing but refmodel
python examples/quantized_cnn.py DIR      # with the tosa extra: also writes files for `refmodel graph`
"""

import sys
from pathlib import Path

import numpy as np

import refmodel
from refmodel.tosa import GraphBuilder, check_graph, save_graph

ZERO_POINT = -128


def build_network(random):
    """Two convolutions, each with its rescale, ReLU and pooling, then a classifier for ten classes."""
    network = GraphBuilder()

    def layer(name, source, shape, shift, pad, output_zp):
        weight = random.integers(-127, 128, shape, np.int8)
        bias = random.integers(-2000, 2000, shape[0], np.int32)
        sums = network.add("conv2d", name, source, weight, bias, input_zp=ZERO_POINT, pad=[pad] * 4)
        multipliers = random.integers(2**30, 2**31, shape[0], np.int32)
        shifts = np.full(shape[0], shift, np.int8)
        return network.add(
            "rescale", f"{name}_int8", sums, multipliers, shifts, output_zp=output_zp, per_channel=True, dtype="int8"
        )

    tensor = network.input("image", (1, 16, 16, 3), "int8")
    tensor = layer("conv1", tensor, (8, 3, 3, 3), 40, 1, ZERO_POINT)
    tensor = network.add("clamp", "relu1", tensor, min_val=ZERO_POINT, max_val=100)
    tensor = network.add("max_pool2d", "pool1", tensor, kernel=[2, 2], stride=[2, 2])
    tensor = layer("conv2", tensor, (16, 3, 3, 8), 40, 1, ZERO_POINT)
    tensor = network.add("clamp", "relu2", tensor, min_val=ZERO_POINT, max_val=100)
    tensor = network.add("avg_pool2d", "pool2", tensor, ZERO_POINT, ZERO_POINT, kernel=[4, 4], stride=[4, 4])
    tensor = layer("dense", tensor, (10, 2, 2, 16), 40, 0, 0)
    scores = network.add("reshape", "scores", tensor, [1, 10])
    return network.build(scores, network.add("argmax", "label", scores, axis=1))


def faulty_device(graph, inputs):
    """Every tensor, as a device would dump it whose second rescale truncates where it should round."""
    tensors = dict(inputs)
    for node in graph.schedule:
        case = graph.case_of(node, {argument: tensors[name] for argument, name in node.arguments.items()})
        arithmetic = refmodel.Arithmetic(rounding="down") if node.outputs == ("conv2_int8",) else None
        tensors[node.outputs[0]] = refmodel.evaluate(case, arithmetic)["output"]
    return {name: values for name, values in tensors.items() if name not in (*graph.constants, *inputs)}


def main(folder=None):
    random = np.random.default_rng(0)
    graph = build_network(random)
    inputs = {"image": random.integers(-128, 128, (1, 16, 16, 3), np.int8)}
    dumps = faulty_device(graph, inputs)
    print(check_graph(graph, inputs, dumps))
    if folder is not None:
        save_graph(graph, Path(folder, "cnn.tosa"))
        np.save(Path(folder, "image.npy"), inputs["image"])
        Path(folder, "dumps").mkdir(exist_ok=True)
        for name, values in dumps.items():
            np.save(Path(folder, "dumps", f"{name}.npy"), values)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except refmodel.RefmodelError as error:
        sys.exit(f"error: {error}")
