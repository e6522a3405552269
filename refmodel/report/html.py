"""The report: one offline HTML file."""

import os
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment

from ..vectors.publishing import replace_file
from .results import Run

_PAGE = """<!doctype html><meta charset="utf-8"><title>refmodel report</title>
{% for run in runs %}<h1>{{ run.device }}</h1>{% for case in run.cases %}
<h2>{{ case.id }}: {{ case.outcome }}</h2><pre>{{ case.message }}</pre>{% endfor %}{% endfor %}"""


def write_report(runs: Run | Sequence[Run], path: str | os.PathLike[str]) -> None:
    """Render the runs, and replace the file in one step."""
    page = Environment(autoescape=True).from_string(_PAGE).render(runs=[runs] if isinstance(runs, Run) else runs)
    replace_file(Path(path), page.encode(errors="backslashreplace"))
