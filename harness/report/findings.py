"""What a study found, in plain sentences. Each names the rows that it rests on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import isnan

import numpy as np

from harness.diagnostics.codes import Code
from harness.estimate import Statistic
from harness.problems.tasks import Kind
from harness.report.advice import Advice, advise
from harness.report.bounds import bound_findings
from harness.report.cases import case_findings
from harness.report.comparison import Comparison
from harness.report.concerns import CONCERNS, is_judged, is_unreliable, overconfidence
from harness.report.finding import Finding, Phrase, Rows, about
from harness.report.gate import gate_of
from harness.report.text import budget_text, counted, figure, listed, percent
from harness.scoring.ranking import largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.standings import Ranking, rankings
from harness.scoring.verdict import COARSE_TRUTH

ADVICE = "Which method to use"
MAX_PROBLEMS_SPELT_OUT = 6
MIN_RANKED_PROBLEMS = 3  # with fewer, the advice on each says all that a ranking would
MISSING = {
    "failed": "crashed",
    "timeout": "ran out of time or memory",
    "no-answer": "found no answer",
    "skipped": "declined to answer",
}
CAUSES: dict[str, str] = {
    Code.TOO_SHORT: "the run was too short to judge",
    Code.NOT_MIXED: "the chains did not mix",
    Code.DRIFT: "the chains had not settled",
    Code.DIVERGENCES: "Hamiltonian paths diverged",
    Code.LOW_ESS: "too few draws were effective",
    Code.HEAVY_WEIGHTS: "a few draws held most of the weight",
    Code.HEAVY_TAILS: "a mean or a variance may not exist",
    Code.IMPROPER: "the density's integral is infinite",
    Code.MISSED_MASS: "the draws missed part of the posterior",
    Code.LOST_STATE: "the particles lost the state",
    Code.NOT_CONVERGED: "it stopped before it converged",
    Code.NO_OPTIMUM: "there is no maximum",
    Code.DISAGREEMENT: "another method contradicted it",
    Code.FIXED_SEED: "it ignores its seed",
    Code.INCOMPLETE: "the answer was incomplete",
    Code.OWN: "a check of the method's own failed",
}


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
        ADVICE: _recommendations(problems),
        **{heading: map(Finding, each) for heading, each in case_findings(problems).items()},
        "Disagree with the truth": [
            *said((row for row in wrong if row.is_sampler), BIASED),
            *said((row for row in wrong if not row.is_sampler), INEXACT),
            *cleared("disagrees", "No method was shown to disagree, at any budget."),
        ],
        "Judged by bounds on ln Z": [
            *map(Finding, bound_findings(problems)),
            *said(meeting("disagrees", [r for r in rows if r not in scored_or_largest]), REFUTED),
        ],
        "Far from the truth": said((row for row in far if row not in wrong), FAR),
        "Gave no answer": [
            finding
            for status, verb in MISSING.items()
            for finding in said(meeting(status), Phrase(verb, verb, _lost_runs(status)))
        ],
        "Too sure of themselves": [
            *said(meeting("overconfident", scored), OVERCONFIDENT),
            *cleared("overconfident", "No reliable answer's error bars were found too narrow."),
        ],
        "Failed their own checks": said(filter(is_unreliable, rows), DOUBTFUL),
        "Not yet decided": [
            *_coarse_truths(coarse),
            *said((r for r in meeting("inconclusive", largest) if r not in coarse), UNDECIDED),
        ],
        "Are the approximations good enough?": _approximations(problems),
        "Rare states": [
            *_rare_states(largest),
            *said((row for row in largest if row.never_drawn), NEVER_DRAWN),
        ],
        "Answered by the truth's own route": said(
            (row for row in rows if row.summary.get("truth_route")), OWN_ROUTE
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
    yield from about([row for row in rows if Code.FIXED_SEED in row.doubt_codes], rows, COPIES)
    processors = {trial["processor"] for row in rows for trial in row.trials} - {""}
    if len(processors) > 1:
        yield Finding(
            f"The trials ran on different processors ({listed(sorted(processors))}), so their "
            "times, and errors under a budget of seconds, are not comparable."
        )


def _recommendations(problems: Sequence[ScoredProblem]) -> Iterator[Finding]:
    advices = {problem.outline.name: advise(problem) for problem in problems if problem.rows}
    if len(advices) <= MAX_PROBLEMS_SPELT_OUT:
        for advice in advices.values():
            yield Finding(advice.sentence, [advice.row] if advice.row else ())
    else:
        groups: dict[str | None, dict[str, Advice]] = defaultdict(dict)
        for name, advice in advices.items():
            groups[advice.method][name] = advice
        for method, own in sorted(groups.items(), key=lambda item: (not item[0], -len(item[1]))):
            start = f"Use {method}" if method else "No method can be recommended"
            sentence = f"{start} on {len(own)} of {len(advices)} problems: {listed(list(own), 5)}."
            chosen = [advice.row for advice in own.values() if advice.row]
            for count, caveat in (
                (sum(bool(advice.tied) for advice in own.values()), "another is about as good"),
                (sum(map(CONCERNS["far-off"], chosen)), "it is still far from the truth"),
                (sum(map(is_unreliable, chosen)), "its own diagnostics failed"),
            ):
                sentence += f" On {count} of them, {caveat}." * bool(count)
            yield Finding(sentence, chosen)
    contests = [
        ranking
        for ranking in rankings(problems)
        if len(ranking.standings) > 1 and len(ranking.problems) >= MIN_RANKED_PROBLEMS
    ]
    if contests:  # the largest budget of those at which the most methods met
        yield Finding(_leader(max(contests[::-1], key=lambda ranking: len(ranking.standings))))


def _leader(ranking: Ranking) -> str:
    first, *others = ranking.standings
    start = f"Over {len(ranking.problems)} problems at {budget_text(ranking.budget)}"
    rank = figure(first.mean_rank, 3)
    if level := [each.method for each in others if each.mean_rank == first.mean_rank]:
        return f"{start}, {listed([first.method, *level])} share the best mean rank ({rank})."
    sentence = (
        f"{start}, {first.method} has the best mean rank ({rank}), and comes first on {first.wins}."
    )
    unbeaten = [each.method for each in others if each.method not in first.beats]
    if not first.beats:
        return (
            f"{sentence} These problems are too few, or too mixed, to show that it beats another."
        )
    if not unbeaten:
        return f"{sentence} It is shown to beat every other method."
    return f"{sentence} It is shown to beat {listed(first.beats)}, but not {listed(unbeaten)}."


def _worst(rows: Rows, size: Callable[[ScoredRow], float]) -> tuple[ScoredRow, str]:
    """Return the row that is quoted for them all, and the words that single it out."""
    row = max(rows, key=lambda row: np.nan_to_num(size(row), nan=-np.inf))
    if len(rows) == 1:
        return row, ""
    facts = {
        "method": f"for {row.method}",
        "problem": f"on {row.summary['problem']}",
        "budget": f"at {budget_text(row.budget)}",
    }
    varied = [text for key, text in facts.items() if len({r.summary[key] for r in rows}) > 1]
    return row, f", {' '.join(varied)}"


def _miss(rows: Rows) -> str:
    def is_in_log(row: ScoredRow) -> bool:
        error = np.nan_to_num(row.number("max_error"))
        return not row.worst_in_tolerances > 1 and row.number("log_evidence_error") > error

    column, words = "max_error", "error in any one quantity is {}"
    if all("map_gap" in row.summary for row in rows):
        column, words = "map_gap", "mean gap to the optimum is {} nats"
    elif all(map(is_in_log, rows)):
        column, words = "log_evidence_error", "error in ln Z is {} nats"
    row, which = _worst(rows, lambda row: row.number(column))
    size = figure(row.number(column))
    return f"The largest {words.format(size)}{which}." if size else ""


def _bias(rows: Rows) -> str:
    share = 1 - float(np.average([row.number("reliable") for row in rows], weights=_answers(rows)))
    warned = f"{percent(share)} of those runs gave a warning" if share else "There was no warning"
    return f"{_miss(rows)} {warned}."


def _answers(rows: Rows) -> list[int]:
    return [max(row.summary["answered"], 1) for row in rows]


def _lost_runs(status: str) -> Callable[[Rows], str]:
    def detail(rows: Rows) -> str:
        runs = [trial["status"] == status for row in rows for trial in row.trials]
        return "" if all(runs) else f"That is {sum(runs):,} of those {counted(len(runs), 'run')}."

    return detail


def _narrowness(rows: Rows) -> str:
    row, which = _worst(rows, overconfidence)
    if isnan(ratio := overconfidence(row)):
        return _miss(rows)
    width = f"{figure(np.sqrt(ratio))} times too narrow" if ratio < 1e12 else "of no width"
    held = percent(row.number("coverage"))
    covered = f", and held the truth {held} of the time instead of 95%" if held else ""
    return f"{'At worst' + which + ', the' if which else 'The'} error bars were {width}{covered}."


def _causes(rows: Rows) -> str:
    codes = dict.fromkeys(code for row in rows for code in row.doubt_codes)
    causes = [CAUSES.get(code, f"`{code}` was raised") for code in codes]
    return f"The warnings were that {listed(causes, most=4)}." if causes else ""


def _settling(rows: Rows) -> str:
    row, which = _worst(rows, lambda row: row.number("replicates_needed"))
    note = row.summary.get("verdict_note", "")
    return f"At worst{which}, {note[:1].lower()}{note[1:]}" if which and note else note


def _likeliest_missed(rows: Rows) -> str:
    row, which = _worst(rows, lambda row: max(row.never_drawn.values()))
    state, true = next(iter(row.never_drawn.items()))
    return f"The likeliest of them is {state} = {figure(true)}{which}."


BIASED = Phrase("disagrees with the truth", "disagree with the truth", _bias)
INEXACT = Phrase("wrongly claims to be exact", "wrongly claim to be exact", _miss)
REFUTED = Phrase("is ruled out by the bounds", "are ruled out by the bounds", lambda rows: "")
FAR = Phrase("is far from the truth", "are far from the truth", _miss)
OVERCONFIDENT = Phrase(
    "wrongly called itself reliable", "wrongly called themselves reliable", _narrowness
)
DOUBTFUL = Phrase("doubted most of its own answers", "doubted most of their own answers", _causes)
UNDECIDED = Phrase("is inconclusive", "are inconclusive", _settling)
NEVER_DRAWN = Phrase(
    "never drew some possible states", "never drew some possible states", _likeliest_missed
)
COPIES = Phrase(
    "ignores the `rng` that it is given",
    "ignore the `rng` that they are given",
    lambda rows: "Such replicates are copies, and count as one run.",
)
OWN_ROUTE = Phrase(
    "shares its code with the truth",
    "share their code with the truth",
    lambda rows: "A small error there proves nothing.",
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
    for problem in densities[:MAX_PROBLEMS_SPELT_OUT]:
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
        f"worst gives {figure(ratio)} times the true deviation ({scaled})"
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
