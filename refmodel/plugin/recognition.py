"""Telling a vector set from anything else that pytest walks past, without opening it."""

import os
import re
from pathlib import Path

# As in `vectors`, which imports NumPy: the manifest, and what stands in for it after an interrupted write.
INDEXES = ("manifest.json", "INCOMPLETE.json")


def looks_like_ours(index: Path, expected: bool = False) -> bool:
    """expected: the user named it as a vector set, so even a manifest that is damaged past recognition counts."""
    return bool(_our_text(index)) or (expected and not any(index.parent.glob("*.py")))


def data_folders(folder: Path) -> frozenset[str]:
    """The subfolders in which a set keeps its arrays; none if the folder is not a set."""
    names = set(re.findall(rb'"file": ?"([^"/]+)/', _our_text(folder / INDEXES[0])))
    return frozenset(map(os.fsdecode, names))


def is_tosa_tree(folder: Path) -> bool:
    """Whether it holds Arm's tests and nothing that pytest would otherwise collect."""
    found = False
    for parent, folders, files in os.walk(folder):
        if any(name.endswith(".py") or name in INDEXES for name in files):
            return False
        found = found or ("desc.json" in files and b'"tosa_file"' in _read(Path(parent, "desc.json")))
        # Code, if there is any, is likeliest to be in `tests`.
        folders[:] = sorted((name for name in folders if name[0] != "."), key=lambda name: "test" not in name)
    return found


def _our_text(index: Path) -> bytes:
    text = _read(index)
    return text if re.search(rb'"generator":\s*"refmodel', text) else b""


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except (OSError, MemoryError):
        return b""
