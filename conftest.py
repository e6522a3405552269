"""Wiring for runs inside the checkout: `pytest` runs tests/ and test_vectors/, and leaves a report in reports/."""

import pytest

# For a checkout that is not installed. Where it is, the entry point has this same name, so the plugin loads once.
pytest_plugins = ["refmodel.plugin"]


def pytest_configure(config: pytest.Config) -> None:
    option, reports = config.option, config.rootpath / "reports"
    # Rerunning one case must not replace the report that it came from.
    if not (option.refmodel_report or option.refmodel_results or option.refmodel_case):
        option.refmodel_report, option.refmodel_results = str(reports / "report.html"), str(reports / "results.json")
