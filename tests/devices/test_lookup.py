import sys

import numpy as np
import pytest

import refmodel
from refmodel.devices import device_names, find_device
from refmodel.errors import BadArgument

CASE = refmodel.Case("abs", {"input1": np.int32([-3])})
SOURCE = """
def device(case): return "plain"
def open_device(argument): return lambda case: argument
class Board:
    run = staticmethod(lambda case: "nested")
number = 3
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lookup_board.py").write_text(SOURCE)
    yield tmp_path
    sys.modules.pop("lookup_board", None)


def test_the_reference_takes_graphs_and_computes():
    device = find_device("reference")
    assert device.accepts_graphs
    assert device(CASE)["output"].tolist() == [3]


def test_files_and_modules(folder):
    (folder / "a: b").mkdir()
    (folder / "a: b/mine.py").write_text(SOURCE)
    assert find_device("a: b/mine.py:device")(CASE) == "plain"
    assert find_device("lookup_board:Board.run")(CASE) == "nested"


def test_entry_points(folder):
    (folder / "board-1.dist-info").mkdir()
    (folder / "board-1.dist-info/METADATA").write_text("Name: board\nVersion: 1\n")
    (folder / "board-1.dist-info/entry_points.txt").write_text(
        "[refmodel.devices]\nsimple = lookup_board:device\nslotted = lookup_board\nreference = lookup_board:device\n"
    )
    assert {"simple", "slotted"} <= set(device_names())
    assert find_device("simple")(CASE) == "plain"
    assert find_device("slotted:slot=3:fast")(CASE) == "slot=3:fast"
    assert find_device("reference").accepts_graphs
    with pytest.raises(BadArgument, match="takes no argument"):
        find_device("simple:3")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("refrence", "did you mean 'reference'"),
        ("_host", "unknown device"),
        ("reference:fast", "takes no argument"),
        ("lookup_board.py", "lookup_board.py:device"),
        ("lookup_board.py:devise", "did you mean 'device'"),
        ("lookup_board.py:number", "must be a function"),
        ("missing.py:device", "cannot load missing.py"),
    ],
)
def test_a_wrong_name_is_explained(folder, name, words):
    with pytest.raises(BadArgument, match=words):
        find_device(name)
