"""The terminal's summary of a run: its failures by cause, its verdict, and where the files are."""

from collections.abc import Mapping

import pytest

from ..report.grouping import Group, group_cases
from ..report.results import Run, shorten
from ..report.verdicts import counted, judge_run

FAILURES_SHOWN = 20
GROUPS_SHOWN = 12
OPERATORS_NAMED = 6
EXAMPLE_LIMIT = 2500


def write_summary(terminal: pytest.TerminalReporter, run: Run, written: Mapping[str, str], examples: bool) -> None:
    """examples: print one failure of each group in full, because pytest has printed none."""
    terminal.section("refmodel")
    groups = [group for group in group_cases(run) if group.outcome in ("failed", "error", "not_run")]
    for group in groups[:GROUPS_SHOWN]:
        _write_group(terminal, group, examples)
    if rest := groups[GROUPS_SHOWN:]:
        cases = sum(len(group.cases) for group in rest)
        terminal.line(f"… and {counted(cases, 'case')} in {counted(len(rest), 'more group')}")
    if groups:
        terminal.line("")
    for waiver in run.stale_waivers:
        terminal.line(f"warning: stale waiver for {waiver}", yellow=True)
    verdict = judge_run(run)
    terminal.line(f"{run.device} on {run.suite}: {verdict.summary}", bold=True, green=run.ok, red=not run.ok)
    for reservation in verdict.reservations:
        terminal.line(f"  {reservation}")
    for name in run.claimed or ():
        if verdict.profiles[name].status != "conformant":
            notes = "; ".join(verdict.profiles[name].notes) or "no case tests it"
            terminal.line(f"  {name} is claimed, but not shown to conform: {notes}")
    if not run.counts["passed"]:
        terminal.line("  no case passed, so the run fails", red=True)
    for label, path in written.items():
        terminal.line(f"{label}: {path}")


def _write_group(terminal: pytest.TerminalReporter, group: Group, in_full: bool) -> None:
    first, operators = group.cases[0], group.operators
    named = ", ".join(f"{op} ({count:,})" for op, count in operators[:OPERATORS_NAMED])
    outcome = group.outcome.replace("_", " ")
    terminal.line(f"{len(group.cases):,} {outcome}: {group.title}", bold=True)
    terminal.line(f"  in {named}{', …' if len(operators) > OPERATORS_NAMED else ''}; for example {first.id}")
    if in_full and first.rerun:
        lines = [*shorten(first.message, EXAMPLE_LIMIT).splitlines(), f"rerun: {first.rerun}"]
    else:
        lines = [cause.text for cause in first.causes]
    for line in lines:
        terminal.line(f"    {line}")
