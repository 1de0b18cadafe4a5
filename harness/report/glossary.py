"""What the report's words and colours mean, and what its methods are."""

from bisect import bisect_left
from math import isnan

from harness.diagnostics.chains import MAX_R_HAT
from harness.errors import listed
from harness.methods.registry import find_class
from harness.report.comparison import Comparison
from harness.report.concerns import is_far_off
from harness.report.text import figure, tolerance_text
from harness.running.method import Guarantee
from harness.scoring.paired import LEVEL
from harness.scoring.ranking import error_column
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.standings import Ranking

SHADES = (
    "within the tolerance",
    "up to 3 times it",
    "up to 10 times, or wrong in some quantity",
    "more",
)
SHADE_LIMITS, WRONG_SHADE = (1, 3, 10), 2
NAT_TOLERANCE = 0.1  # for colours only: a tenth off in a probability
GUARANTEES = {
    Guarantee.EXACT: "It is exact.",
    Guarantee.CONSISTENT: "Its error should vanish as its budget grows.",
    Guarantee.APPROXIMATE: "It is an approximation: more time need not remove its error.",
}


def shade(problem: ScoredProblem, row: ScoredRow, tolerance: float | None) -> int | None:
    """Return the place in SHADES of the row's error, or None where it has none."""
    column, quantities = error_column(problem), problem.outline.quantities
    # One wrong quantity hardly moves a mean over many.
    least = WRONG_SHADE if is_far_off(row) or row.summary.get("verdict") == "disagrees" else 0
    if column is None or column == "excess_mse" or isnan(error := row.number(column)):
        return least or None
    unit = NAT_TOLERANCE
    if column == "rmse":
        unit = tolerance or quantities.tolerances[quantities.asked].max()
    return max(bisect_left(SHADE_LIMITS, error / unit), least)


def terms(comparison: Comparison) -> dict[str, str]:
    values = [tolerance_text(scores.study) for scores in comparison.studies]
    if len(set(values)) > 1:
        values = [f"{v}, in {n}" for v, n in zip(values, comparison.study_names, strict=True)]
    return {
        "tolerance": "The bias that a sampler may have and still agree with the truth. Here it is "
        f"{'; '.join(dict.fromkeys(values))}.",
        "replicate": "One run of a method on a problem, with a random seed of its own. Replicates "
        "are repeats, whose spread tells noise from bias. Each is one trial.",
        "budget": "What one replicate may spend: a number of samples, or of seconds.",
        "truth": "The answer that errors are measured from. The last section says where each came "
        "from.",
        "quantity": "One number of an answer, such as a state's probability or a mean.",
        "nat": "A unit of natural logarithms. To be 1 nat off is to be off by a factor of 2.7, and "
        f"{NAT_TOLERANCE} nats is about 10%. The grid's colours take that as the tolerance.",
        "ln Z": "The log evidence: the log probability of the observations, or the log of a Markov "
        "network's normalising constant.",
        "ESS": "Effective sample size: the number of independent draws that a run is worth.",
        "R-hat": "The spread between Markov chains against that within each. It is 1 when they "
        f"agree. Above {MAX_R_HAT}, a method warns that they have not mixed.",
    }


def described_methods(comparison: Comparison) -> dict[str, str]:
    """Return a sentence or two for each label: a built-in method's headline, and its guarantee."""
    found: dict[str, dict[str, None]] = {label: {} for label in comparison.origins}
    for place, scores in enumerate(comparison.studies):
        uses = dict.fromkeys(
            (row.method, row.built_in, row.guarantee, problem.outline.kind, problem.outline.task)
            for problem in scores.study.problems
            for row in problem.rows
        )
        for method, name, guarantee, kind, task in uses:
            if (label := comparison.label(method, place)) in found:
                known = find_class(name, kind, task)
                found[label][f"{known.headline() if known else ''} {GUARANTEES[guarantee]}"] = None
    return {label: " ".join(texts).strip() for label, texts in found.items()}


def ranking_note(ranking: Ranking) -> str:
    text = (
        f"Ranks are by error, from 1 for the lowest, over {len(ranking.problems)} problems. A "
        "method with no answer is last. It is shown to beat another by a paired test over the "
        f"problems, with Holm's correction, at a level of {LEVEL}."
    )
    if not isnan(ranking.friedman_p):
        text += f" Friedman's test that all are alike has p = {figure(ranking.friedman_p)}."
    if left_out := [*ranking.other_methods, *ranking.other_problems]:
        text += f" So that all meet the same problems, this leaves out {listed(left_out)}."
    return text
