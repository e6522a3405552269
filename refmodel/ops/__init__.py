"""Cases, the operator registry and the operators.

Every operator is also an everyday function here, such as `refmodel.ops.conv2d(x, w, b, stride=(2, 2))`.
"""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from .everyday import everyday_function
from .registry import operators


def __getattr__(name: str) -> Callable[..., Any]:
    # `from . import submodule` asks here first, and must not set off the loading of every operator.
    if name.startswith("_") or find_spec(f"{__name__}.{name}") or name not in operators():
        raise AttributeError(f"refmodel.ops has no operator {name!r}")
    return everyday_function(operators()[name])


def __dir__() -> list[str]:
    return sorted(operators())
