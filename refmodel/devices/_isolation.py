"""A device in a child process, which is started again after a crash or a time limit."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from ..errors import RefmodelError
from ..ops.case import Case
from ._calling import Reply, Traits
from ._host import send

LEAST_OPENING_SECONDS = 120.0  # a short limit per case must still leave time to import a runtime
CLOSING_SECONDS = 10.0
UNWINDING_SECONDS = 2.0
OUTPUT_KEPT = 2**16
OUTPUT_QUOTED = 3000

_HOST = "import sys; sys.path[:] = sys.argv[2:]; from refmodel.devices._host import serve; serve(int(sys.argv[1]))"
# Leads a new process group and ends it when its input closes, so that not even a killed run leaves a device behind.
_GUARD = "trap '' TERM; read line; kill -s KILL 0"


@dataclass(frozen=True)
class Launch:
    """How to start a device. `timeout` is in seconds per case; `capture` gathers its output case by case."""

    name: str
    folder: Path
    modules: tuple[str, ...] = ()
    timeout: float | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    capture: bool = True


class DeviceLost(RefmodelError):
    """The device's process died, ran out of time or would not open. The first line says which."""


class IsolatedDevice:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._process: _Process | None = None
        self.traits = self._start().traits

    def ask(self, case: Case) -> Reply:
        try:
            process = self._process or self._start()
            self._process = None  # it comes back only with an answer, so a late one is never taken for the next case's
            reply: Reply = process.exchange(case, self._launch.timeout)
        except DeviceLost as error:
            return Reply("error", message=str(error))
        self._process = process
        print(process.take_output(), end="")
        return reply

    def close(self) -> None:
        if self._process is not None:
            self._process.stop(CLOSING_SECONDS)
            self._process = None

    def _start(self) -> "_Process":
        self._process = _Process(self._launch)
        return self._process


class _Process:
    def __init__(self, launch: Launch) -> None:
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`stop` closes it)
        output = self._log if launch.capture else None
        self._guard = subprocess.Popen(["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0)
        self._connection, far_end = Pipe()
        with far_end:
            self._host = subprocess.Popen(
                [sys.executable, "-u", "-c", _HOST, str(far_end.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=launch.folder,
                env={**os.environ, **launch.environment},
                pass_fds=[far_end.fileno()],
                process_group=self._guard.pid,
            )
        patience = launch.timeout and max(launch.timeout, LEAST_OPENING_SECONDS)
        opened = self.exchange((launch.name, launch.modules), patience, " while it was being opened")
        if not isinstance(opened, Traits):
            raise self._lost(opened)
        self.traits = opened

    def exchange(self, message: Any, timeout: float | None, when: str = "") -> Any:
        """Send a message and wait for the answer. Without one, the process is stopped."""
        try:
            send(self._connection, message)
            if self._answers_within(timeout):
                return self._connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._host.wait(UNWINDING_SECONDS)
            raise self._lost(f"the device crashed{when}: {_describe_exit(self._host.returncode)}") from None
        except BaseException:
            self._interrupt()
            self.stop(UNWINDING_SECONDS)
            raise
        self._interrupt()
        raise self._lost(
            f"the device ran past the time limit of {timeout:g} s{when}\n"
            "Set another with --timeout SECONDS (pytest: --refmodel-timeout), or 0 for none."
        )

    def take_output(self) -> str:
        """The end of what the device has printed since the last call."""
        size = self._log.tell()
        if not size:
            return ""
        self._log.seek(max(size - OUTPUT_KEPT, 0))
        text = self._log.read().decode(errors="backslashreplace")
        self._log.seek(0)
        self._log.truncate()
        return text

    def stop(self, patience: float) -> str:
        """End the device and all that it started. Gives its last output."""
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._host.wait(patience)
        os.killpg(self._guard.pid, signal.SIGKILL)
        self._host.kill()  # in case it left the group
        self._host.wait()
        self._guard.communicate()
        with self._log:
            return self.take_output()

    def _answers_within(self, timeout: float | None) -> bool:
        started = time.monotonic()
        # In short waits, because a process that the device forked can hold the connection open after a crash.
        while not self._connection.poll(min(timeout or 0.2, 0.2)):
            if self._host.poll() is not None:
                raise EOFError
            if timeout and time.monotonic() - started >= timeout:
                return False
        return True

    def _interrupt(self) -> None:
        os.killpg(self._guard.pid, signal.SIGTERM)

    def _lost(self, reason: str) -> DeviceLost:
        output = self.stop(UNWINDING_SECONDS).partition("\nExtension modules:")[0].strip()[-OUTPUT_QUOTED:]
        return DeviceLost(f"{reason}\nIts last output:\n{output}" if output else reason)


def _describe_exit(status: int | None) -> str:
    if status is None:
        return "it closed its connection"
    if status >= 0:
        return f"its process exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    return f"its process was killed by {names.get(-status, f'signal {-status}')} ({signal.strsignal(-status)})"
