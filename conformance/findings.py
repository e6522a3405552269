"""What a proof found on one test."""

from collections import Counter
from dataclasses import dataclass, field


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
