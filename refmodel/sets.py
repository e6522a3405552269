"""Opening and exporting vector sets, choosing between our format and Arm's."""

import os
from pathlib import Path

from .errors import BadFile
from .ops.case import Case
from .tosa.folders import find_tests, read_tree
from .vectors.reading import is_stored_set, read_set
from .vectors.vector_set import VectorSet


def open_set(folder: str | os.PathLike[str]) -> VectorSet:
    """Open one of our sets, or a tree of Arm's test folders."""
    path = Path(folder)
    if is_stored_set(path):
        return read_set(path)
    if tests := find_tests(path):
        return read_tree(path, tests)
    reason = "it has neither a manifest.json nor any of Arm's tests (desc.json)" if path.is_dir() else "no such folder"
    raise BadFile(f"{folder} is not a vector set: {reason}")


def load_vectors(folder: str | os.PathLike[str]) -> list[Case]:
    """The cases of a vector set, sorted by id. Arrays are read, and their checksums checked, on first use."""
    return list(open_set(folder).cases)
