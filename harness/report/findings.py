"""What a study found, in plain sentences."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import isnan

import numpy as np
from scipy.special import chdtri

from harness.diagnostics.codes import Code
from harness.estimate import Statistic
from harness.problems.tasks import Kind
from harness.report.advice import advise
from harness.report.comparison import Comparison
from harness.report.text import budget_text, figure, listed, percent
from harness.scoring.ranking import error_column, largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.verdict import COARSE_TRUTH

MAX_PROBLEMS_SPELT_OUT = 6
OVERCONFIDENCE = 2.0  # claimed over true ESS
CHANCE = 1e-3  # of calling honest error bars too narrow
MISSING = {
    "failed": "failed",
    "timeout": "ran out of time or memory",
    "no-answer": "found no answer",
}


def findings(comparison: Comparison) -> dict[str, list[str]]:
    """Return the sentences under each heading that has any."""
    largest = [row for problem in comparison.problems for row in largest_budgets(problem.rows)]
    rows = [row for problem in comparison.problems for row in problem.rows]
    wrong = list(_by_method(largest, "disagrees with the truth on", _wrongness))
    sure = list(_by_method(rows, "called itself reliable on", _overconfidence))
    is_judged = any(row.is_sampler and "verdict" in row.summary for row in rows)
    has_claims = any(row.number("ess_claimed") / row.number("ess_true") > 0 for row in rows)
    sections: dict[str, Iterable[str]] = {
        "Read with care": _cautions(comparison),
        "Which method to use": _recommendations(comparison),
        "From study to study": _changes(comparison),
        "Disagree with the truth": wrong or ["No method was shown to disagree."] * is_judged,
        "Not yet decided": _not_decided(largest),
        "Are the approximations good enough?": _approximations(comparison),
        "Rare states": _rare_states(largest),
        "Too sure of themselves": sure
        or ["No method's error bars were found too narrow."] * has_claims,
        "Failed their own checks": _by_method(largest, "warned of its own answers on", _doubt),
        "Gave no answer": _missing(rows),
    }
    return {heading: found for heading, part in sections.items() if (found := list(part))}


def _cautions(comparison: Comparison) -> Iterator[str]:
    processors = set()
    for name, scores in zip(comparison.study_names, comparison.studies, strict=True):
        processors |= set(scores.trials["processor"]) - {""}
        if not scores.study.is_complete:
            yield f"{name} is unfinished: these are the trials that ended. Run it again to resume."
    rows = (row for problem in comparison.problems for row in problem.rows)
    for method in dict.fromkeys(r.method for r in rows if Code.FIXED_SEED in r.doubt_codes):
        yield (
            f"{method} ignores the `rng` that it is given, so its replicates are copies and "
            "count as one run."
        )
    yield from _by_method(
        [row for problem in comparison.problems for row in problem.rows],
        "was answered by the truth's own route, so its error proves nothing, on",
        lambda row: row.summary.get("truth_route", ""),
    )
    if len(processors) > 1:
        yield (
            f"The trials ran on different processors ({listed(sorted(processors))}), so their "
            "times, and errors under a budget of seconds, are not comparable."
        )


def _recommendations(comparison: Comparison) -> Iterator[str]:
    advices = [(p.outline.name, advise(p)) for p in comparison.problems if p.rows]
    if len(advices) <= MAX_PROBLEMS_SPELT_OUT:
        yield from (advice.sentence for _, advice in advices)
        return
    groups = defaultdict(list)
    for name, advice in advices:
        groups[advice.method].append(name)
    for method, names in sorted(groups.items(), key=lambda item: (not item[0], -len(item[1]))):
        start = f"Use {method}" if method else "No method can be recommended"
        yield f"{start} on {len(names)} of {len(advices)} problems: {listed(names)}."


def _by_method(
    rows: Sequence[ScoredRow], verb: str, remark: Callable[[ScoredRow], str]
) -> Iterator[str]:
    """Yield a sentence for each method that has remarks, with one remark a problem."""
    remarks: dict[str, dict[str, str]] = defaultdict(dict)
    for row in rows:
        if text := remark(row):
            remarks[row.method][row.summary["problem"]] = text
    for method, found in remarks.items():
        places = [f"{problem} ({text})" for problem, text in found.items()]
        yield f"{method} {verb} {listed(places, most=3)}."


def _wrongness(row: ScoredRow) -> str:
    if row.summary.get("verdict") != "disagrees":
        return ""
    if not row.is_sampler:
        return "though it claims to be exact"
    share = 1 - row.number("reliable")
    warned = f"it warned of this in {percent(share)} of runs" if share else "with no warning"
    return f"worst error {figure(row.number('max_error'))}; {warned}"


def _not_decided(rows: Sequence[ScoredRow]) -> Iterator[str]:
    """A coarse truth leaves every method undecided alike, so that is said once."""
    coarse = [row for row in rows if COARSE_TRUTH in _undecided(row)]
    if problems := list(dict.fromkeys(row.summary["problem"] for row in coarse)):
        yield (
            f"On {listed(problems)}, {COARSE_TRUTH}, so a sampler can be shown to disagree but "
            "not to agree. Allow the truth more time, or set a larger `tolerance` in a config."
        )
    yield from _by_method([r for r in rows if r not in coarse], "is inconclusive on", _undecided)


def _undecided(row: ScoredRow) -> str:
    note = row.summary["verdict_note"] if row.summary.get("verdict") == "inconclusive" else ""
    return note[:1].lower() + note[1:-1]


def _approximations(comparison: Comparison) -> Iterator[str]:
    """An approximation has no verdict, so say how far its means and deviations are off."""
    for problem in comparison.problems[:MAX_PROBLEMS_SPELT_OUT]:
        if problem.outline.kind is not Kind.DENSITY or not problem.truth:
            continue
        for row in largest_budgets(problem.rows):
            if row.summary.get("verdict") == "approximate" and (
                found := _largest_biases(problem, row)
            ):
                yield f"On {problem.outline.name}, {row.method} {found}."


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
        f"is off by up to {figure(shifts.max())} deviations in a mean ({shifted}), and at "
        f"worst gives {figure(ratio)} times the true deviation ({scaled})"
    )


def _rare_states(rows: Sequence[ScoredRow]) -> Iterator[str]:
    problems = defaultdict(list)
    for row in filter(lambda row: row.rare_below, rows):
        problems[row.rare_below].append(row.summary["problem"])
    for limit, names in problems.items():
        yield (
            f"On {listed(list(dict.fromkeys(names)))}, a verdict does not speak for states rarer "
            f"than {limit:g}. Set `relative_tolerance` in a config to judge those too."
        )
    yield from _by_method(rows, "never drew some possible states on", _never_drawn)


def _never_drawn(row: ScoredRow) -> str:
    return listed([f"{state} = {figure(true)}" for state, true in row.never_drawn.items()] or [""])


def _doubt(row: ScoredRow) -> str:
    share = 1 - row.number("reliable")
    causes = ", ".join(code.replace("-", " ") for code in row.doubt_codes)
    return ": ".join(filter(None, (f"{percent(share)} of runs", causes))) if share > 0.5 else ""


def _overconfidence(row: ScoredRow) -> str:
    if not (row.is_sampler and row.claims_accuracy) or row.number("reliable") < 0.5:
        return ""
    # At worst all of a replicate's errors move together, which leaves one degree of freedom each.
    count = row.summary["answered"]
    ratio = row.number("ess_claimed") / row.number("ess_true")
    where = f"at {budget_text(row.budget)}"
    if ratio > max(OVERCONFIDENCE, chdtri(count, CHANCE) / count):
        held = row.number("coverage")
        covered = "" if isnan(held) else f" and held the truth {percent(held)} of the time"
        width = f"{figure(np.sqrt(ratio))} times too narrow" if ratio < 1e12 else "of no width"
        return f"but {where} its error bars were {width}{covered}"
    if isnan(ratio) and row.summary.get("verdict") == "disagrees":
        return f"but {where} its worst error was {figure(row.number('max_error'))}"
    return ""


def _missing(rows: Sequence[ScoredRow]) -> Iterator[str]:
    for status, verb in MISSING.items():

        def remark(row: ScoredRow, status: str = status) -> str:
            count = sum(trial["status"] == status for trial in row.trials)
            budget = budget_text(row.budget)
            return f"{count} of {len(row.trials)} runs at {budget}" if count else ""

        yield from _by_method(rows, f"{verb} on", remark)


def _changes(comparison: Comparison) -> Iterator[str]:
    """Set later studies against the first: geometric means over equal problems and budgets."""
    ratios = defaultdict(list)
    for problem in comparison.problems:
        error = error_column(problem) or "rmse"
        rows = {(*comparison.origins[r.method], str(r.budget)): r for r in problem.rows}
        for (method, study, budget), row in rows.items():
            if study and (first := rows.get((method, 0, budget))):
                columns = (error, "seconds")
                ratios[method, study].append([[r.number(c) for c in columns] for r in (row, first)])
    for (method, study), pairs in ratios.items():
        parts = []
        for noun, (after, before) in zip(("error", "time"), np.array(pairs).T, strict=True):
            if (known := (after > 0) & (before > 0)).any():
                ratio = np.exp(np.log(after[known] / before[known]).mean())
                is_same = figure(ratio) == "1"
                parts.append(f"the same {noun}" if is_same else f"{figure(ratio)} times the {noun}")
        if parts:
            yield (
                f"{method} has {' and '.join(parts)} in {comparison.study_names[study]} as in "
                f"{comparison.study_names[0]}."
            )
