"""A run's options, checked, and the command that repeats one of its cases."""

import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pytest

from ..accuracy.policy import Policy
from ..errors import BadArgument
from ..limits import set_limits
from ..numerics.formats import get_format
from ..target import Target, load_target
from ..target.reading import check_operators, check_profiles
from ..user_code import load_module
from .options import DEFAULT_DIAGNOSIS, DEFAULT_TIMEOUT
from .selection import Filters

_DECIDING_OPTIONS = ("device", "target", "policy", "timeout", "load", "limit")


@dataclass(frozen=True)
class Settings:
    device: str
    target: Target
    filters: Filters
    modules: tuple[str, ...]
    timeout: float | None
    diagnosis: float
    in_process: bool


def read_settings(config: pytest.Config) -> Settings:
    """Also applies the limits and imports the user's modules, which the other options may need."""
    option = config.option
    set_limits(option.refmodel_limit or ())
    for module in option.refmodel_load or ():
        load_module(module)
    target = load_target(option.refmodel_target) if option.refmodel_target is not None else Target()
    if option.refmodel_policy is not None:
        target = replace(target, policy=Policy.parse(option.refmodel_policy), tolerances=())
    if option.refmodel_seed is not None and option.refmodel_suite is None:
        raise BadArgument("a seed is for a suite that is run by name; a stored set already has its inputs")
    if option.refmodel_resume and not option.refmodel_results:
        raise BadArgument("--refmodel-resume needs --refmodel-results, the file to resume from")
    if option.refmodel_in_process and option.refmodel_timeout:
        raise BadArgument("a time limit needs the device in a process of its own; leave out one of the two options")
    # An empty name, as from an unset shell variable, must not quietly test the reference instead.
    device = "reference" if option.refmodel_device is None else option.refmodel_device
    trusted = device == "reference" and not option.refmodel_timeout
    return Settings(
        device,
        target,
        Filters(
            check_operators(option.refmodel_op or ()),
            tuple(get_format(name).name for name in option.refmodel_dtype or ()),
            check_profiles(option.refmodel_profile or ()),
            tuple(option.refmodel_case or ()),
            None if option.refmodel_shard is None else _shard(option.refmodel_shard),
        ),
        tuple(option.refmodel_load or ()),
        _seconds("timeout", option.refmodel_timeout, os.environ.get("REFMODEL_TIMEOUT") or DEFAULT_TIMEOUT) or None,
        _seconds("diagnosis", option.refmodel_diagnosis, DEFAULT_DIAGNOSIS),
        bool(trusted or option.refmodel_in_process or config.getoption("usepdb", False) or sys.platform == "win32"),
    )


def rerun_command(config: pytest.Config, path: Path | None, case_id: str) -> str:
    """The command for one case of the set at `path`, or of the named suite, from the folder of this run."""
    from_cli = config.option.refmodel_from_cli
    words = [*_program("refmodel"), "run", "--no-report"] if from_cli else list(_program("pytest"))
    names: Sequence[str] = _DECIDING_OPTIONS
    if path is None:
        names = ("suite", "seed", *names)
    else:
        shown = shown_path(config, path.parent if from_cli and path.is_file() else path)
        # pytest reads brackets and double colons in a path as part of a test's name.
        words.append(shown if from_cli or not re.search(r"\[|::", shown) else f"--refmodel-vectors={shown}")
    prefix = "--" if from_cli else "--refmodel-"
    words.append(f"{prefix}case={case_id}")
    for name in names:
        value = config.getoption(f"--refmodel-{name}")
        words += [
            f"{prefix}{name}={each}" for each in (value if isinstance(value, list) else [value]) if each is not None
        ]
    return shlex.join(words)


def shown_path(config: pytest.Config, path: Path) -> str:
    here = config.invocation_params.dir
    text = str(path.relative_to(here) if path.is_relative_to(here) else path)
    return f"./{text}" if text.startswith(("-", "@")) else text


@cache
def _program(name: str) -> tuple[str, ...]:
    """The short name only where the shell would find this environment's program by it."""
    found = shutil.which(name)
    return (name,) if found and Path(found).parent == Path(sys.executable).parent else (sys.executable, "-m", name)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BadArgument(f"{text!r} is not a shard; write I/N with I from 1 to N, as in 2/4")
    return int(match[1]), int(match[2])


def _seconds(name: str, value: float | None, default: float | str) -> float:
    given = default if value is None else value
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return float(given)
    raise BadArgument(f"{name} is a number of seconds, 0 or more, not {given!r}")
