"""`refmodel shrink`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from ...analysis.live import live_device
from ...analysis.shrink_shapes import tensors_of
from ...analysis.shrinking import DEFAULT_CALLS, NothingToShrink, Shrunk, shrink
from ...devices import Device
from ...errors import BadArgument, unknown
from ...ops.case import Case
from ...ops.preparation import complete
from ...sets import open_set
from ...target import Target, load_target
from ...vectors.writing import save_vectors
from .. import options


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A vector set.")],
    device: options.Device,
    output: options.Output,
    case: Annotated[
        str, typer.Argument(metavar="[CASE]", help="An id or pattern. Default: the first that fails.")
    ] = "*",
    target: options.TargetFile = None,
    max_calls: Annotated[int, typer.Option(min=2, help="The most device calls to spend on it.")] = DEFAULT_CALLS,
    load: options.Modules = None,
    limit: options.Limits = None,
) -> None:
    """Reduce a failing case to a minimal one, and save it as a vector set."""
    options.apply_settings(load, limit)
    rules, cases = load_target(target) if target else Target(), open_set(folder).cases
    if output.resolve() == folder.resolve():
        raise BadArgument(f"writing to {output} would replace the set that the case comes from; choose another folder")
    original, shrunk = _shrink_first(_matching(cases, case, rules), live_device(device), rules, max_calls)
    # It keeps its id, so that whatever a target file says of the case by id still holds.
    save_vectors([replace(shrunk.case, id=original.id)], output, "shrunk", rules)
    before, after = (
        sum(array.size for array in tensors_of(each).values()) for each in (complete(original), shrunk.case)
    )
    print(f"Shrank {original.id} from {before:,} input elements to {after:,} in {shrunk.calls:,} device calls.")
    if shrunk.note:
        print(f"It may not be minimal: {shrunk.note}.")
    print(shrunk.verdict)
    rerun = ["refmodel", "run", str(output), "--device", device, *(["--target", str(target)] if target else [])]
    print(f"Wrote {output}. Rerun it with: {shlex.join(rerun + [f'--load={each}' for each in load or ()])}")


def _matching(cases: Sequence[Case], pattern: str, target: Target) -> list[Case]:
    named = [each for each in cases if each.id == pattern]
    found = named or [each for each in cases if fnmatchcase(each.id, pattern) and not target.waivers_for(each)]
    if not found:
        raise BadArgument(unknown("case", pattern, [each.id for each in cases]))
    return found


def _shrink_first(cases: Sequence[Case], device: Device, target: Target, max_calls: int) -> tuple[Case, Shrunk]:
    for case in cases:
        try:
            return case, shrink(case, device, target, max_calls)
        except NothingToShrink as error:
            reason = error
    if len(cases) == 1:
        raise reason
    raise NothingToShrink(f"none of the {len(cases):,} cases gives a wrong result; the last: {reason}")
