"""A suite of your own shapes: refmodel generate network --load examples/recipes.py -o build/network"""

import refmodel
from refmodel.vectors import patterns

LAYERS = {"stem": {"size": 32, "channels": (3, 16), "stride": [2, 2]}, "block": {"size": 16, "channels": (16, 24)}}


@refmodel.recipe("conv2d", suites="network", where=lambda slot: slot.format().name == "int8", variants=LAYERS)
def layer(draw, size, channels):
    given, made = channels
    inputs = {
        "input": patterns.mixed(draw.random, draw.format("input"), (1, size, size, given)),
        "weight": patterns.mixed(draw.random, draw.format("weight"), (made, 3, 3, given)),
        "bias": draw.random.integers(-1000, 1000, made),
        "input_zp": -128,
    }
    return draw.case(inputs, {"pad": [0, 1, 0, 1]})
