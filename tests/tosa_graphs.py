"""Small graphs that several test modules use."""

import numpy as np

from refmodel.tosa import GraphBuilder


def branching():
    """y = x + x if flag, else x * x."""

    def branch(op):
        builder = GraphBuilder()
        x = builder.input("x", (2,), "int32")
        return builder.build(builder.add(op, "result", x, x))

    builder = GraphBuilder()
    flag, x = builder.input("flag", (), "bool"), builder.input("x", (2,), "int32")
    return builder.build(builder.add("cond_if", "y", flag, [x], then_graph=branch("add"), else_graph=branch("mul")))


def counting_loop(step=1):
    """Doubles x, count times."""

    def start():
        builder = GraphBuilder()
        return builder, builder.input("count", (), "int32"), builder.input("x", (2,), "int32")

    builder, count, x = start()
    test = builder.build(builder.add("greater", "more", count, np.array(0, np.int32)))
    builder, count, x = start()
    body = builder.build(builder.add("sub", "left", count, np.array(step, np.int32)), builder.add("add", "twice", x, x))
    builder, count, x = start()
    return builder.build(builder.add("while_loop", "loop", [count, x], cond_graph=test, body_graph=body)[1])


def accumulator():
    """Adds x to a variable that starts as [10, 20], and reads it back."""
    builder = GraphBuilder()
    total = builder.variable("total", (2,), "fp32", np.array([10, 20], np.float32))
    before = builder.read("before", total, (2,), "fp32")
    builder.write(total, builder.add("add", "sum", before, builder.input("x", (2,), "fp32")))
    return builder.build(builder.read("after", total, (2,), "fp32"))


def rounded_chain(output):
    """first = exp(x), second = exp(first), third = -second."""
    builder = GraphBuilder()
    first = builder.add("exp", "first", builder.input("x", (2,), "fp32"))
    builder.add("negate", "third", builder.add("exp", "second", first))
    return builder.build(output)
