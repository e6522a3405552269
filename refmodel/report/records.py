"""Frozen records to JSON's plain types and back, checked against their annotations."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

Record = TypeVar("Record")

_NAMES = {str: "text", int: "a whole number", float: "a finite number", bool: "true or false"}


def to_plain(value: Any) -> Any:
    """Fields that hold their default are left out."""
    if isinstance(value, str | int | float | None):
        return value
    if is_dataclass(value):
        held = ((name, getattr(value, name), default) for name, _, default in _layout(value.__class__))
        return {name: to_plain(item) for name, item, default in held if item != default}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    return value.item() if hasattr(value, "item") else str(value)


def from_plain(kind: type[Record], value: object, where: str) -> Record:
    """Build a record, or raise a ValueError that says which field is wrong."""
    if not isinstance(value, dict):
        raise ValueError(f"{where} must be an object")
    arguments = {}
    for name, annotation, default in _layout(cast(Any, kind)):
        if value.get(name) is not None:
            arguments[name] = _read(annotation, value[name], f"{name} of {where}")
        elif default is MISSING:
            raise ValueError(f'{where} has no "{name}"')
    try:
        return kind(**arguments)
    except ValueError as error:
        raise ValueError(f"in {where}, {error}") from None


@cache
def _layout(kind: Any) -> list[tuple[str, Any, Any]]:
    """Each field's name, annotation and default."""
    hints = get_type_hints(kind)
    return [
        (each.name, hints[each.name], each.default if each.default_factory is MISSING else each.default_factory())
        for each in fields(kind)
    ]


def _read(kind: Any, value: Any, where: str) -> Any:
    if kind in _NAMES:
        # `type`, not isinstance: to Python, true is a whole number.
        if type(value) is kind and (kind is not float or math.isfinite(value)):
            return value
        if kind is float and type(value) is int and value.bit_length() < 1000:
            return float(value)
        raise ValueError(f"{where} must be {_NAMES[kind]}, not {value!r:.40}")
    if kind is Any:
        return value
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return _read(parts[0], value, where)
    if origin is Mapping:
        if not isinstance(value, dict):
            raise ValueError(f"{where} must be an object")
        return {key: _read(parts[1], item, f"{key} of {where}") for key, item in value.items()}
    if origin is tuple:
        any_length = parts[-1] is Ellipsis
        if not isinstance(value, list) or not (any_length or len(value) == len(parts)):
            raise ValueError(f"{where} must be a list{'' if any_length else f' of {len(parts)}'}")
        return tuple(_read(parts[0], item, f"item {number} of {where}") for number, item in enumerate(value, 1))
    return from_plain(kind, value, where)
