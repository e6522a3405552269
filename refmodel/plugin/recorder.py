"""The side of a run that gathers outcomes, writes the files and settles the exit status: xdist's controller."""

import os
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ..errors import BadArgument, BadFile, RefmodelError
from ..report.results import CaseResult, Run, write_results
from .agenda import Agenda
from .bench import usage_errors
from .live_results import LiveResults
from .settings import shown_path
from .summary import FAILURES_SHOWN, write_summary


class Recorder:
    """Every case starts as `not_run`, so one that vanishes with its worker still has exactly one outcome."""

    def __init__(self, config: pytest.Config, agenda: str) -> None:
        self._config, self._agenda = config, Agenda.from_json(agenda)
        self._run = replace(self._agenda.run, started=datetime.now(UTC).isoformat(timespec="seconds"))
        self._results = dict(zip(self._agenda.nodes, self._run.cases, strict=True))
        self._problems = list(self._run.problems)
        self._started, self._written = time.monotonic(), dict[str, str]()
        with usage_errors():
            self._report_path, self._results_path = (self._output(name) for name in ("report", "results"))
            if self._report_path and self._report_path == self._results_path:
                raise BadArgument("the report and the results need a file each")
            self._live = LiveResults(self._run, self._results_path) if self._results_path else None

    def take(self, report: pytest.TestReport) -> None:
        # pytest keeps every report to the end, so these are taken off it.
        agenda, text = (vars(report).pop(name, None) for name in ("refmodel_agenda", "refmodel_result"))
        if agenda and Agenda.from_json(agenda).run.identity != self._run.identity:
            self._problems.append("the workers do not all have the same vector set")
        known = self._results.get(report.nodeid)
        if known is None or known.outcome in ("failed", "error"):  # a second try never turns a failure into a pass
            return
        if text is not None:
            result = CaseResult.from_json(text)
        elif report.failed:
            result = replace(known, outcome="error", message=report.longreprtext)
        elif report.skipped:
            result = replace(known, outcome="not_run", message=f"pytest skipped it: {_skip_reason(report)}")
        else:
            return
        self._results[report.nodeid] = result
        if self._live is not None:
            try:
                self._live.update(result, text or result.to_json())
            except OSError:  # there may be room again by the end, and the final write says so if there is not
                self._stop_updating()

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._stop_updating()
        cases = tuple(self._results.values())
        self._run = replace(
            self._run,
            cases=cases,
            stale_waivers=self._stale_waivers(cases),
            seconds=round(time.monotonic() - self._started, 2),
            finished=all(case.outcome != "not_run" for case in cases),
            problems=tuple(dict.fromkeys(self._problems)),
        )
        self._write_files()
        if session.exitstatus == pytest.ExitCode.OK and not self._run.ok:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self._config.option.refmodel_from_cli and session.testsfailed > FAILURES_SHOWN:
            self._config.option.tbstyle = "no"  # the summary then shows one failure of each cause

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        examples = bool(self._config.option.refmodel_from_cli) and self._config.option.tbstyle == "no"
        write_summary(terminalreporter, self._run, self._written, examples)

    def _output(self, name: str) -> Path | None:
        """Checked now, since the end of a long run is too late to learn that it cannot be written."""
        given = self._config.getoption(f"--refmodel-{name}")
        if not given:
            return None
        path = Path(os.path.realpath(self._config.invocation_params.dir / given))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadFile(f"cannot write {given}: {error.strerror}") from None
        if path.exists() and not path.is_file():
            raise BadFile(f"cannot write {given}: it is not a plain file")
        if not os.access(path.parent, os.W_OK):
            raise BadFile(f"cannot write {given}: its folder is read-only")
        if path.name == "manifest.json":
            raise BadFile(f"{given} is the name of a vector set's manifest; choose another for the {name}")
        return path

    def _write_files(self) -> None:
        for label, path, write in (
            ("results", self._results_path, write_results),
            ("report", self._report_path, _render),
        ):
            if path is not None:
                try:
                    write(self._run, path)
                    self._written[label] = shown_path(self._config, path)
                except RefmodelError as error:
                    self._run = replace(self._run, problems=(*self._run.problems, str(error)))

    def _stale_waivers(self, cases: tuple[CaseResult, ...]) -> tuple[str, ...]:
        """Only a run of all its cases can show that a waiver is no longer needed."""
        sound = {case.id for case in cases if case.outcome in ("passed", "unsupported")}
        return tuple(
            f"{waiver.text}: {'none of its cases failed' if waiver.cases else 'it matches no case'}"
            for waiver in self._agenda.waivers
            if sound.issuperset(waiver.cases)
        )

    def _stop_updating(self) -> None:
        if self._live is not None:
            self._live.close()
            self._live = None


def _render(run: Run, path: Path) -> None:
    from ..report.html import write_report

    write_report(run, path)


def _skip_reason(report: pytest.TestReport) -> str:
    return report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(report, "wasxfail", "")
