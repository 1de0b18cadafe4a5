"""One study held against the things that its maintainer will not accept."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness.errors import InputError, did_you_mean, listed
from harness.report.concerns import CONCERNS, is_judged
from harness.report.decision import FAIL, PASS, UNDECIDED, Decision
from harness.scoring.tables import KEY, Scores


def concerns_named(words: str | Iterable[str]) -> list[str]:
    """Check the words, each of which may be several with commas between."""
    given = ",".join([words] if isinstance(words, str) else words)
    found = list(dict.fromkeys(word.strip().lower() for word in given.split(",")))
    for word in (word for word in found if word not in CONCERNS):
        raise InputError(f"--fail-on has no word {word!r}. {did_you_mean(word, CONCERNS)}")
    return found


@dataclass(frozen=True, kw_only=True, repr=False)
class Failures(Decision):
    """docs/gate.md defines the fields."""

    words: Sequence[str]
    failures: Sequence[dict[str, str]]  # each a row's key, and the `word` that it meets
    unjudged: Sequence[str]  # the words that no row could have met
    is_complete: bool

    @property
    def verdict(self) -> str:
        if self.failures:
            return FAIL
        return PASS if self.is_complete and not self.unjudged else UNDECIDED

    def sentences(self) -> Iterator[str]:
        met = {row["word"] for row in self.failures}
        for word in sorted(self.words, key=lambda word: word not in met):
            rows = [row for row in self.failures if row["word"] == word]
            if names := ["{method} on {problem} at {budget}".format_map(row) for row in rows]:
                yield f"`{word}` holds for {listed(names, most=4)}."
            elif word in self.unjudged:
                yield f"`{word}` could not be judged on any row, for want of a truth or replicates."
            else:
                yield f"`{word}` holds for no row."
        if not self.is_complete:
            yield "The study is unfinished. Run it again to resume."

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "fail_on": list(self.words),
            "failures": list(self.failures),
        }


def failures_of(scores: Scores, words: Sequence[str]) -> Failures:
    """A crash always fails a run, so it is always among the words."""
    rows = [row for problem in scores.problems for row in problem.rows]
    if any(map(CONCERNS["failed"], rows)) or not words:
        words = list(dict.fromkeys([*words, "failed"]))
    return Failures(
        words=words,
        failures=[
            {column: row.summary[column] for column in KEY} | {"word": word}
            for word in words
            for row in filter(CONCERNS[word], rows)
        ],
        unjudged=[word for word in words if not any(is_judged(word, row) for row in rows)],
        is_complete=scores.study.is_complete,
    )
