"""What a study found, in plain sentences. Each names the rows that it rests on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse

import numpy as np

from harness.diagnostics.codes import Code
from harness.errors import listed
from harness.estimate import Statistic
from harness.problems.tasks import Kind
from harness.report import phrases
from harness.report.bounds import bound_findings
from harness.report.cases import case_findings
from harness.report.comparison import Comparison
from harness.report.concerns import CONCERNS, is_judged, is_unreliable
from harness.report.finding import FEW_PROBLEMS, Finding, Phrase, Rows, about
from harness.report.gate import gate_of
from harness.report.recommendations import recommendations
from harness.report.text import figure
from harness.scoring.ranking import largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.verdict import COARSE_TRUTH

ADVICE = "Which method to use"


def findings(comparison: Comparison) -> dict[str, list[str]]:
    """Return the sentences under each heading that has any."""
    return {
        heading: [finding.sentence for finding in found]
        for heading, found in finding_records(comparison).items()
    }


def finding_records(comparison: Comparison) -> dict[str, list[Finding]]:
    problems = comparison.problems
    rows = [row for problem in problems for row in problem.rows]
    largest = [row for problem in problems for row in largest_budgets(problem.rows)]
    scored = [row for problem in problems if problem.truth for row in problem.rows]

    def said(found: Iterable[ScoredRow], phrase: Phrase) -> list[Finding]:
        return about(list(found), rows, phrase)

    def meeting(word: str, among: Rows = rows) -> list[ScoredRow]:
        return list(filter(CONCERNS[word], among))

    def cleared(word: str, sentence: str) -> list[Finding]:
        """Above rows that are far off, this would read as a denial of them."""
        was_judged = any(row.is_sampler and is_judged(word, row) for row in scored)
        return [Finding(sentence)] * (was_judged and not meeting(word) and not far)

    wrong = meeting("disagrees", scored)
    far = sorted(meeting("far-off", scored), key=lambda r: -np.nan_to_num(r.number("max_error")))
    scored_or_largest = {*scored, *largest}
    coarse = [row for row in largest if COARSE_TRUTH in row.summary.get("verdict_note", "")]
    sections: dict[str, Iterable[Finding]] = {
        "From study to study": _changes(comparison),
        "Read with care": _cautions(comparison, rows),
        ADVICE: recommendations(comparison),
        **{heading: map(Finding, each) for heading, each in case_findings(problems).items()},
        "Disagree with the truth": [
            *said((row for row in wrong if row.is_sampler), phrases.BIASED),
            *said((row for row in wrong if not row.is_sampler), phrases.INEXACT),
            *cleared("disagrees", "No method was shown to disagree, at any budget."),
        ],
        "Judged by bounds on ln Z": [
            *map(Finding, bound_findings(problems)),
            *said(
                meeting("disagrees", [r for r in rows if r not in scored_or_largest]),
                phrases.REFUTED,
            ),
        ],
        "Far from the truth": said(filterfalse(CONCERNS["disagrees"], far), phrases.FAR),
        "Gave no answer": [
            finding
            for status, phrase in phrases.MISSING.items()
            for finding in said(meeting(status), phrase)
        ],
        "Too sure of themselves": [
            *said(meeting("overconfident", scored), phrases.OVERCONFIDENT),
            *cleared("overconfident", "No reliable answer's error bars were found too narrow."),
        ],
        "Failed their own checks": said(filter(is_unreliable, rows), phrases.DOUBTFUL),
        "Not yet decided": [
            *_coarse_truths(coarse),
            *said(
                (r for r in meeting("inconclusive", largest) if r not in coarse), phrases.UNDECIDED
            ),
        ],
        "Are the approximations good enough?": _approximations(problems),
        "Rare states": [
            *_rare_states(largest),
            *said((row for row in largest if row.never_drawn), phrases.NEVER_DRAWN),
        ],
        "Answered by the truth's own route": said(
            (row for row in rows if row.summary.get("truth_route")), phrases.OWN_ROUTE
        ),
    }
    return {heading: found for heading, part in sections.items() if (found := list(part))}


def _changes(comparison: Comparison) -> Iterator[Finding]:
    """Set each later study against the first, by the tests of the gate."""
    (base, *others), (name, *names) = comparison.studies, comparison.study_names
    for pair in zip(others, names, strict=True):
        yield from map(Finding, gate_of([base, pair[0]], [name, pair[1]]).sentences())


def _cautions(comparison: Comparison, rows: Rows) -> Iterator[Finding]:
    for name, scores in zip(comparison.study_names, comparison.studies, strict=True):
        if not scores.study.is_complete:
            yield Finding(
                f"{name} is unfinished: these are the trials that ended. Run it again to resume."
            )
    yield from about(
        [row for row in rows if Code.FIXED_SEED in row.doubt_codes], rows, phrases.COPIES
    )
    processors = {trial["processor"] for row in rows for trial in row.trials} - {""}
    if len(processors) > 1:
        yield Finding(
            f"The trials ran on different processors ({listed(sorted(processors))}), so their "
            "times, and errors under a budget of seconds, are not comparable."
        )


def _problem_names(rows: Rows) -> str:
    return listed(list(dict.fromkeys(row.summary["problem"] for row in rows)))


def _coarse_truths(rows: Rows) -> Iterator[Finding]:
    """A coarse truth leaves every method undecided alike, so that is said once."""
    if rows:
        yield Finding(
            f"On {_problem_names(rows)}, {COARSE_TRUTH}, so a sampler can be shown to disagree but "
            "not to agree. Allow the truth more time, or set a larger `tolerance` in a config.",
            rows,
        )


def _approximations(problems: Sequence[ScoredProblem]) -> Iterator[Finding]:
    """An approximation has no verdict, so say how far its means and deviations are off."""
    densities = [p for p in problems if p.outline.kind is Kind.DENSITY and p.truth]
    for problem in densities[:FEW_PROBLEMS]:
        for row in filter(CONCERNS["approximate"], largest_budgets(problem.rows)):
            if found := _largest_biases(problem, row):
                yield Finding(f"On {problem.outline.name}, {row.method} {found}.", [row])


def _largest_biases(problem: ScoredProblem, row: ScoredRow) -> str:
    if not (moments := row.moments) or not problem.truth:
        return ""
    quantities, statistic = problem.outline.quantities, problem.outline.quantities.statistic
    is_known = np.isfinite(moments.truth)
    means = np.flatnonzero(is_known & (statistic[moments.index] == Statistic.MEAN))
    variances = np.flatnonzero(
        (moments.truth > 0) & (statistic[moments.index] == Statistic.VARIANCE)
    )
    if not (len(means) and len(variances)):
        return ""
    shifts = np.abs(moments.bias / moments.scale)[means]
    ratios = np.sqrt(moments.mean[variances] / moments.truth[variances])
    shifted, scaled = (
        quantities.variables[quantities.variable[moments.index[at]]]
        for at in (means[shifts.argmax()], variances[np.abs(ratios - 1).argmax()])
    )
    ratio = ratios[np.abs(ratios - 1).argmax()]
    return (
        f"is off by up to {figure(shifts.max())} standard deviations in a mean ({shifted}), and at "
        f"worst gives {ratio:.2f} times the true deviation ({scaled})"
    )


def _rare_states(rows: Rows) -> Iterator[Finding]:
    groups = defaultdict(list)
    for row in filter(lambda row: row.rare_below, rows):
        groups[row.rare_below].append(row)
    for limit, group in groups.items():
        yield Finding(
            f"On {_problem_names(group)}, a verdict does not speak for states rarer than "
            f"{limit:g}. Set `relative_tolerance` in a config to judge those too.",
            group,
        )
