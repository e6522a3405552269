"""What the built-in recipes share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from refmodel.numerics.arrays import Array
from refmodel.ops.case import Case
from refmodel.vectors import patterns
from refmodel.vectors.recipes import Draw, Slot

Group = Sequence[Array]
Variants = dict[str, dict[str, Any]]

STANDARD = ("standard",)


def is_first(slot: Slot) -> bool:
    """One type combination per operator, for cases that test addressing and not arithmetic."""
    return slot.signature is slot.operator.signatures[0]


def is_float(slot: Slot) -> bool:
    return slot.is_float()


def is_integer(slot: Slot) -> bool:
    return not slot.is_float()


def of_format(*names: str) -> Callable[[Slot], bool]:
    return lambda slot: slot.format().name in names


def tensor_names(slot: Slot) -> list[str]:
    return [each.name for each in slot.operator.inputs if not each.constant]


def amount(draw: Draw, count: int) -> int:
    """How many values to solve for. `smoke` keeps only a few of them."""
    return min(count, 256) if draw.small else count


def from_groups(
    draw: Draw, groups: Sequence[Group], few: int = 96, attrs: dict[str, Any] | None = None, **inputs: Any
) -> Case:
    """An elementwise case from groups of operands: all of them, or `few` for `smoke`."""
    columns = patterns.join(draw.random, groups, few if draw.small else None)
    if len(columns[0]) % 2 == 0:  # an odd length leaves a tail at every vector width
        columns = [np.append(column, column[:1]) for column in columns]
    return draw.case({**dict(zip(tensor_names(draw), columns, strict=True)), **inputs}, attrs)


def nan_modes(slot: Slot) -> Variants:
    if not slot.is_float() or "nan_mode" not in [each.name for each in slot.operator.attrs]:
        return {"": {}}
    return {"propagate": {"nan_mode": "PROPAGATE"}, "ignore": {"nan_mode": "IGNORE"}}


def crossed(first: Variants, second: Variants) -> Variants:
    return {"-".join(filter(None, (a, b))): first[a] | second[b] for a in first for b in second}


def with_dynamic(slot: Slot, variants: Variants) -> Variants:
    """Add a copy of the last variant whose constants arrive at run time, for EXT-DYNAMIC."""
    names = [each.name for each in slot.operator.inputs if each.constant and each.dtype != "int64"]
    if not names or (slot.small and not is_first(slot)):
        return variants
    return variants | {"dynamic": [*variants.values()][-1] | {"dynamic": names}}


def zero_points(draw: Draw, *names: str) -> dict[str, int]:
    """Distinct non-zero values for the arguments that may have them, often an extreme."""
    pool = draw.random.shuffled(np.array([-128, 127, draw.random.integer(-127, -2), draw.random.integer(1, 126)]))
    return {name: int(value) for name, value in zip(names, pool, strict=False) if draw.types[name] == "int8"}
