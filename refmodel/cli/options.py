"""Options and progress display that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from ..limits import DEFAULTS, set_limits
from ..user_code import load_module

Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Device = Annotated[str, typer.Option(help="reference, onnxruntime, file.py:function, files:DIR, command:PROGRAM, …")]
TargetFile = Annotated[Path | None, typer.Option("--target", metavar="FILE.toml", help="A target file.")]
Operators = Annotated[list[str] | None, typer.Option("--op", help="Only this operator. Repeatable.")]
Formats = Annotated[list[str] | None, typer.Option("--dtype", help="Only cases with this format. Repeatable.")]
Profiles = Annotated[list[str] | None, typer.Option("--profile", help="Only this profile or extension. Repeatable.")]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, help="Worker processes.")]
Modules = Annotated[
    list[str] | None, typer.Option("--load", metavar="FILE.py", help="Import your operators or recipes. Repeatable.")
]
Limits = Annotated[list[str] | None, typer.Option("--limit", metavar="NAME=N", help=f"Raise {', '.join(DEFAULTS)}.")]


def apply_settings(modules: list[str] | None, limits: list[str] | None) -> None:
    set_limits(limits or ())
    for module in modules or ():
        load_module(module)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total). A log, which cannot redraw a bar, gets a line per tenth."""
    console, tenths = Console(stderr=True), 0
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(description, total=None)

        def update(done: int, total: int) -> None:
            nonlocal tenths
            progress.update(task, completed=done, total=total)
            if not console.is_terminal and 10 * done // total > tenths:
                tenths = 10 * done // total
                console.print(f"{description}: {10 * tenths}%", markup=False)

        yield update
