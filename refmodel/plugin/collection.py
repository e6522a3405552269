"""pytest's nodes: a collector for each kind of set, and an item for each case."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import pytest

from ..errors import RefmodelError
from ..report.results import CaseResult
from .bench import bench_of
from .selection import Entry, Listing

Kind = TypeVar("Kind", "StoredSet", "TosaTree")


class CaseFailed(Exception):
    """Carries the finished text, so that pytest neither formats a traceback nor keeps the case's arrays alive."""


class CaseItem(pytest.Item):
    def __init__(self, *, entry: Entry, listing: Listing, source: Path | None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.entry, self.listing, self.source = entry, listing, source
        self.result: CaseResult | None = None

    def runtest(self) -> None:
        self.result = result = bench_of(self.config).run(self)
        if result.outcome == "unsupported":
            pytest.skip(f"unsupported: {result.message}")
        elif result.outcome == "waived":
            pytest.xfail(f"waived: {result.waiver}")
        elif result.outcome != "passed":
            raise CaseFailed(f"{result.message}\nrerun: {result.rerun}")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CaseFailed | pytest.xfail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class StoredSet(pytest.File):
    """A folder in our format, through its manifest, so that `DIR/manifest.json::ID` names a case."""

    def collect(self) -> Iterator[CaseItem]:
        return _items(self, self.path.parent, self.path)


class TosaTree(pytest.Directory):
    def collect(self) -> Iterator[CaseItem]:
        return _items(self, self.path, self.path)


class NamedSuite(pytest.Collector):
    def collect(self) -> Iterator[CaseItem]:
        return _items(self, None, None)


def collector_at(kind: type[Kind], parent: pytest.Collector, path: Path) -> Kind:
    # pytest would give every set outside its root folder the same id.
    relative = path
    with suppress(ValueError):  # on another drive
        relative = Path(os.path.relpath(path, parent.config.rootpath))
    return kind.from_parent(parent, path=path, name=path.name, nodeid=relative.as_posix())


def _items(collector: pytest.Collector, folder: Path | None, source: Path | None) -> Iterator[CaseItem]:
    bench = bench_of(collector.config)
    try:
        listing, chosen = bench.open(folder)
    except RefmodelError as error:
        bench.problems.append(str(error))
        raise collector.CollectError(str(error)) from None
    markers: dict[str, pytest.MarkDecorator] = {}
    for entry in chosen:
        item = CaseItem.from_parent(collector, name=entry.outline.id, entry=entry, listing=listing, source=source)
        for name in _marker_names(entry):
            if name not in markers:
                markers[name] = _marker(collector.config, name)
            item.add_marker(markers[name])
        yield item


def _marker_names(entry: Entry) -> Iterator[str]:
    yield from ("refmodel", entry.outline.op, *entry.formats.split("-"))
    for profile in dict.fromkeys(entry.owners):
        yield from (profile, profile.lower().replace("-", "_"))


def _marker(config: pytest.Config, name: str) -> pytest.MarkDecorator:
    name = re.sub(r"[^\w.+-]", "_", name).lstrip("_")
    if name in ("", "skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"):
        name = "refmodel"  # pytest would act on a user's operator of such a name
    if name != "refmodel":
        config.addinivalue_line("markers", f"{name}: refmodel cases of this operator, format or profile")
    marker: pytest.MarkDecorator = getattr(pytest.mark, name)
    return marker
