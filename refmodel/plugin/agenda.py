"""What a run sets out to do. Under xdist only the workers collect, so this is how the controller learns of it."""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import pytest

from .. import __version__
from ..errors import BadArgument
from ..report.records import from_plain, to_plain
from ..report.results import Run
from ..target import Target
from .selection import Listing
from .settings import Settings

_SAME_RUN = ("device", "versions", "suite", "seed", "identity", "filters", "shard", "claimed", "policies")


@dataclass(frozen=True)
class WaiverScope:
    """A waiver in words, and the cases that it matches, whether or not they are selected."""

    text: str
    cases: tuple[str, ...]


@dataclass(frozen=True)
class Agenda:
    """`run` has an entry for every selected case, and `nodes` has pytest's id for each, in the same order."""

    run: Run
    nodes: tuple[str, ...]
    waivers: tuple[WaiverScope, ...] = ()

    def to_json(self) -> str:
        return json.dumps(to_plain(self))

    @classmethod
    def from_json(cls, text: str) -> "Agenda":
        return from_plain(cls, json.loads(text), "the agenda")


def describe_run(
    config: pytest.Config, settings: Settings, listings: Sequence[Listing], versions: Mapping[str, str], narrowed: bool
) -> Run:
    """A run with no cases yet. narrowed: pytest's own means of selection have left some out."""
    seeds, target = {listing.seed for listing in listings}, settings.target
    ours = {"refmodel": __version__, "numpy": np.__version__, "ml_dtypes": ml_dtypes.__version__}
    return Run(
        (),
        device=settings.device,
        versions={**versions, **ours, "python": platform.python_version()},
        suite=" + ".join(listing.suite for listing in listings),
        seed=seeds.pop() if len(seeds) == 1 else None,
        identity="+".join(listing.identity for listing in listings),
        set_size=sum(len(listing.entries) for listing in listings),
        filters=_filters(config, settings, listings, narrowed),
        shard=settings.filters.shard,
        target=target.name or config.option.refmodel_target or "",
        claimed=target.profiles,
        policies=_policies(target),
        finished=False,
    )


def check_same_run(earlier: Run, now: Run) -> None:
    for name in _SAME_RUN:
        before, after = getattr(earlier, name), getattr(now, name)
        if before != after:
            if isinstance(before, Mapping):
                changed = [key for key in {**before, **after} if before.get(key) != after.get(key)]
                before, after = ({key: each.get(key) for key in changed} for each in (before, after))
            raise BadArgument(
                f"cannot resume: the results are of another run ({name}: {before!r} then, {after!r} now). "
                "Leave out the option to start afresh"
            )


def _filters(config: pytest.Config, settings: Settings, listings: Sequence[Listing], narrowed: bool) -> dict[str, Any]:
    filters: dict[str, Any] = {}
    for given in (*(listing.filters for listing in listings), settings.filters.by_option()):
        for name, value in given.items():
            both = isinstance(value, list) and isinstance(filters.get(name), list)
            filters[name] = ([each for each in value if each in filters[name]] or ["none"]) if both else value
    # Shards must agree on their filters, even where one leaves all of some shard's cases in.
    if narrowed or settings.filters.shard:
        own = {"-k": config.option.keyword, "-m": config.option.markexpr, "--deselect": config.option.deselect}
        given = {name: value for name, value in own.items() if value}
        filters |= given or ({"selection": "by test id or --last-failed"} if narrowed else {})
    return filters


def _policies(target: Target) -> tuple[str, ...]:
    general = [f"every case: policy {target.policy}"] if target.policy else []
    tolerances = [f"{selector}: policy {policy}" for selector, policy in target.tolerances]
    arithmetic = [
        f"{selector}: " + ", ".join(f"{key} = {value}" for key, value in table.items())
        for selector, table in target.arithmetic
    ]
    return (*general, *tolerances, *arithmetic)
