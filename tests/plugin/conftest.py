import os
import sys
from unittest import mock

import pytest
from plugin_runs import Runs


@pytest.fixture
def runs(tmp_path, monkeypatch, capfd):
    """Runs in an empty folder, leaving this process as it was."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with mock.patch.dict(os.environ):
        for name in [name for name in os.environ if name.startswith(("PYTEST_XDIST", "PYTEST_ADDOPTS", "REFMODEL_"))]:
            del os.environ[name]
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many processes compiles refmodel anew
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        yield Runs(capfd)
