"""Sorting the cases that did not pass by cause, so that 400 failures read as two bugs."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from .matrix import WORST_FIRST
from .results import CaseResult, Run, shorten

TITLE_LIMIT = 400

_NUMBER = re.compile(r"0x[0-9a-f]+|(?<![A-Za-z0-9])[0-9]+")


@dataclass(frozen=True)
class Group:
    """Cases with one outcome and one reason for it. The best example comes first.

    explained: whether the diagnosis found a cause for each.
    """

    key: str
    outcome: str
    title: str
    explained: bool
    cases: tuple[CaseResult, ...]

    @property
    def operators(self) -> list[tuple[str, int]]:
        return Counter(case.op for case in self.cases).most_common()


def group_cases(run: Run, prefix: str = "") -> list[Group]:
    """Failures come first; among them, those with a cause; then the largest. Keys are `prefix` and a number."""
    members: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for case in run.cases:
        if case.outcome != "passed":
            # Messages that differ only in a size or an address have one reason.
            reason = _reason(case) if case.outcome in ("failed", "waived") else _NUMBER.sub("#", _reason(case))
            members[case.outcome, reason].append(case)
    groups = [
        _group(f"{prefix}{number}", sorted(cases, key=_best_example)) for number, cases in enumerate(members.values())
    ]
    return sorted(groups, key=lambda each: (WORST_FIRST.index(each.outcome), not each.explained, -len(each.cases)))


def summary_of(case: CaseResult) -> str:
    """One line on what went wrong."""
    if case.outcome == "waived" and case.waiver:
        return shorten(case.waiver, TITLE_LIMIT)
    return shorten(case.detail[0].problem if case.detail else _headline(case), TITLE_LIMIT)


def _group(key: str, cases: list[CaseResult]) -> Group:
    first = cases[0]
    title = _reason(first) if first.outcome == "waived" else shorten(_reason(first), TITLE_LIMIT)
    return Group(key, first.outcome, title, all(case.causes for case in cases), tuple(cases))


def _reason(case: CaseResult) -> str:
    if case.outcome == "failed":
        return case.group or " or ".join(cause.key for cause in case.causes) or f"wrong results from {case.op}"
    return (case.outcome == "waived" and case.waiver) or _headline(case)


def _headline(case: CaseResult) -> str:
    """A message's first line, or a bare traceback's last, without the case's own name."""
    lines = [line.strip() for line in case.message.splitlines() if line.strip()]
    lines = [line for line in lines if line != f"{case.id} failed"] or [""]
    line = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    return line.removeprefix(f"{case.id}: ").removeprefix(f"{case.id} ")


def _best_example(case: CaseResult) -> tuple[int, int, str]:
    """The fewer causes fit a case, and the more elements they account for, the more it says."""
    return len(case.causes), -sum(output.wrong for output in case.detail), case.id
