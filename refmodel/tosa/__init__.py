"""TOSA graphs, and Arm's file formats in and out. The files need the `tosa` extra; graphs in memory do not."""

from ..ops.graph_building import GraphBuilder
from ..ops.graph_checking import check_graph
from ..ops.graph_running import run_graph
from ..ops.graphs import Graph
from ..ops.variables import Variables
from .folders import run_test
from .reading import load_graph
from .writing import save_graph

__all__ = ["Graph", "GraphBuilder", "Variables", "check_graph", "load_graph", "run_graph", "run_test", "save_graph"]
