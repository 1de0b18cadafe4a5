"""A study's tables. docs/metrics.md defines the columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from harness.scoring.bounds import judged_by_bounds
from harness.scoring.cases import score_cases
from harness.scoring.curves import CURVE_COLUMNS
from harness.scoring.ranking import disagreements, error_column, ranks
from harness.scoring.rows import ScoredProblem, score_row
from harness.scoring.standings import Ranking, rankings
from harness.scoring.study import StoredProblem, Study
from harness.scoring.verdict import Tolerance

KEY = ["problem", "method", "budget"]
SUMMARY_COLUMNS = [
    *KEY, "replicates", "status", "reason", "answered", "reliable", "samples", "seconds",
    "bias", "variance", "rmse", "hellinger", "max_error", "log_evidence_error", "map_gap",
    "ess", "r_hat", "trace_draws", "ess_true", "ess_true_per_second", "ess_claimed", "coverage",
    "verdict", "rank", "optimum_reached", "disagreement",
    "log_evidence", "map_log_value", "lower_bound", "upper_bound", "warning",
    "relative_error", "replicates_needed", "verdict_note", "truth_route",
    "ess_total", "cases", "cases_answered", "excess_mse", "excess_mse_standard_error",
    "excess_mse_low", "excess_mse_high", "excess_over", "shown_to_beat",
]  # fmt: skip
TRIAL_COLUMNS = [
    *KEY, "replicate", "status", "reason", "reliable", "exact", "answered_by", "samples", "seconds",
    "rmse", "hellinger", "max_error", "log_evidence_error", "map_gap",
    "ess", "r_hat", "trace_draws", "coverage", "log_evidence", "log_evidence_standard_error",
    "map_log_value", "lower_bound", "upper_bound", "warning", "processor",
    "checked_by", "checked_error", "accuracy", "ess_total",
]  # fmt: skip
MOMENT_COLUMNS = ["truth", "mean", "bias", "variance", "mse"]
QUANTITY_COLUMNS = [*KEY, "variable", "state", *MOMENT_COLUMNS]
RANKING_COLUMNS = [
    "method", "budget", "mean_rank", "wins", "beats", "problems", "answered", "friedman_p",
]  # fmt: skip
TEXT_COLUMNS = {
    *KEY, "status", "reason", "verdict", "warning", "answered_by", "processor", "variable", "state",
    "truth_route", "verdict_note", "checked_by", "accuracy", "beats", "excess_over",
    "shown_to_beat",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Scores:
    study: Study
    problems: Sequence[ScoredProblem]
    label: str = ""  # its folder, where it stands beside other studies

    @cached_property
    def summary(self) -> pd.DataFrame:
        records = [row.summary for problem in self.problems for row in problem.rows]
        return _frame(records, SUMMARY_COLUMNS, {"replicates": "int64", "answered": "int64"})

    @cached_property
    def trials(self) -> pd.DataFrame:
        rows = [row for problem in self.problems for row in problem.rows]
        types = {"replicate": "int64", "reliable": "boolean", "exact": "boolean"}
        return _frame([record for row in rows for record in row.trials], TRIAL_COLUMNS, types)

    @cached_property
    def curves(self) -> pd.DataFrame:
        records = [
            {column: row.summary[column] for column in KEY} | dict(point)
            for problem in self.problems
            for row in problem.rows
            for point in row.curve
        ]
        types = {"checkpoint": "int64", "replicates": "int64"}
        return _frame(records, [*KEY, *CURVE_COLUMNS], types)

    @cached_property
    def rankings(self) -> list[Ranking]:
        return rankings(self.problems)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        records = [record for ranking in self.rankings for record in ranking.records()]
        types = dict.fromkeys(["wins", "problems", "answered"], "int64")
        return _frame(records, RANKING_COLUMNS, types)

    @cached_property
    def quantities(self) -> pd.DataFrame:
        parts: dict[str, list[np.ndarray]] = {column: [] for column in QUANTITY_COLUMNS}
        for problem in self.problems:
            quantities = problem.outline.quantities
            variables = np.array(quantities.variables, object)[quantities.variable]
            states = np.array(quantities.state, object)
            for row in problem.rows:
                if (moments := row.moments) is None:
                    continue
                for column in KEY:
                    text = np.array([row.summary[column]], object)
                    parts[column].append(text.repeat(len(moments.index)))
                parts["variable"].append(variables[moments.index])
                parts["state"].append(states[moments.index])
                for column in MOMENT_COLUMNS:
                    parts[column].append(getattr(moments, column))
        return pd.DataFrame(
            {name: np.concatenate(part or [np.empty(0)]) for name, part in parts.items()}
        )


def score(study: Study) -> Scores:
    return Scores(study, [_score_problem(study, problem) for problem in study.problems])


def _score_problem(study: Study, stored: StoredProblem) -> ScoredProblem:
    tolerance = Tolerance(study.tolerance, study.relative_tolerance)
    if stored.cases is not None:
        return score_cases(study, stored, tolerance)
    rows = [
        score_row(stored, row, trials, tolerance)
        for row in stored.rows
        if (trials := study.load_trials(row))
    ]
    problem = ScoredProblem(
        outline=stored.outline,
        truth=stored.truth,
        no_truth_reason=stored.no_truth_reason,
        rows=rows,
    )
    problem = judged_by_bounds(stored, problem)
    for row, place in ranks(problem).items():
        row.summary["rank"] = place
    if error_column(problem) != "rmse":
        for row, distance in disagreements(problem).items():
            row.summary["disagreement"] = distance
    return problem


def _frame(records: list[dict], columns: list[str], types: dict[str, str]) -> pd.DataFrame:
    """Give each column its type even when no row fills it."""
    frame = pd.DataFrame(records, columns=columns, dtype=object)
    text = [column for column in columns if column in TEXT_COLUMNS]
    frame[text] = frame[text].fillna("")
    return frame.astype(dict.fromkeys(columns, "float64") | dict.fromkeys(text, "str") | types)
