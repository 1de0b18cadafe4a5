"""Several studies as one: the rows that answer the same question stand together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from harness.report.advice import Advice, advise
from harness.scoring.matching import recognised
from harness.scoring.ranking import ranks
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.standings import Ranking, exact_methods, rankings
from harness.scoring.tables import Scores


@dataclass(frozen=True, eq=False)
class Comparison:
    studies: Sequence[Scores]

    @cached_property
    def study_names(self) -> list[str]:
        """Several studies go by their folders or, with none, by their names and their order."""
        names = [scores.label or scores.study.name for scores in self.studies]
        counts = Counter(names)
        return [f"{n} #{place}" if counts[n] > 1 else n for place, n in enumerate(names, 1)]

    def label(self, method: str, study: int) -> str:
        return method if len(self.studies) == 1 else f"{method} · {self.study_names[study]}"

    @cached_property
    def origins(self) -> dict[str, tuple[str, int]]:
        """The method and the study behind each label, with one method's labels together."""
        pairs = dict.fromkeys(
            (row.method, study)
            for study, scores in enumerate(self.studies)
            for problem in scores.problems
            for row in problem.rows
        )
        order = list(dict.fromkeys(method for method, _ in pairs))
        return {self.label(*p): p for p in sorted(pairs, key=lambda pair: order.index(pair[0]))}

    @cached_property
    def problems(self) -> Sequence[ScoredProblem]:
        if len(self.studies) == 1:
            return self.studies[0].problems
        groups: dict[tuple[str, str], list[tuple[int, ScoredProblem]]] = {}
        for study, scores in enumerate(self.studies):
            for problem in recognised(scores, self.studies[0]).problems:
                outline = problem.outline
                groups.setdefault((outline.name, outline.digest), []).append((study, problem))
        versions = Counter(name for name, _ in groups)
        return [self._joined(group, versions[name] > 1) for (name, _), group in groups.items()]

    @cached_property
    def advice(self) -> dict[ScoredProblem, Advice]:
        return {problem: advise(problem) for problem in self.problems}

    @cached_property
    def rankings(self) -> Sequence[Ranking]:
        return self.studies[0].rankings if len(self.studies) == 1 else rankings(self.problems)

    @cached_property
    def exact_methods(self) -> set[str]:
        return exact_methods(self.problems)

    def _joined(self, group: list[tuple[int, ScoredProblem]], shares_name: bool) -> ScoredProblem:
        joined = next((problem for _, problem in group if problem.truth), group[0][1])
        outline = joined.outline
        if shares_name:  # another model or other evidence under the same name is not comparable
            outline = replace(outline, name=f"{outline.name} · {self.study_names[group[0][0]]}")
        rows = [
            _renamed(row, outline.name, self.label(row.method, study))
            for study, problem in group
            for row in problem.rows
        ]
        order = list(self.origins)
        rows.sort(key=lambda row: order.index(row.method))  # one method's studies side by side
        joined = replace(joined, outline=outline, rows=rows)
        for row, place in ranks(joined).items():
            row.summary["rank"] = place
        return joined


def _renamed(row: ScoredRow, problem: str, method: str) -> ScoredRow:
    summary = {column: value for column, value in row.summary.items() if column != "rank"}
    summary |= {"problem": problem, "method": method}
    return replace(row, method=method, summary=summary)
