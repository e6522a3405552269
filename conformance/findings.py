"""What a proof found on one test."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Findings:
    """counts: things that were checked, by what they are. differences: from a key of `differences.LISTED`, or from
    None for one that is not listed, to an example.
    """

    test: str
    counts: Counter[str] = field(default_factory=Counter)
    differences: dict[str | None, str] = field(default_factory=dict)

    def differ(self, key: str | None, detail: str) -> None:
        self.differences.setdefault(key, detail)

    def to_json(self) -> str:
        return json.dumps([self.test, self.counts, list(self.differences.items())])


def read_journal(path: Path) -> dict[str, Findings]:
    """The last findings on each test."""
    found = {}
    for line in path.read_text().splitlines():
        with suppress(ValueError):  # an interrupted run may leave half a line, and that test runs again
            test, counts, differences = json.loads(line)
            found[test] = Findings(test, Counter(counts), dict(differences))
    return found
