"""The first findings: which method to use on each problem, and which ranks best over them all."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from harness.errors import listed
from harness.report.advice import Advice
from harness.report.comparison import Comparison
from harness.report.concerns import is_far_off, is_unreliable
from harness.report.finding import FEW_PROBLEMS, Finding
from harness.report.text import budget_text, figure
from harness.scoring.standings import Ranking, Standing

MIN_RANKED_PROBLEMS = 3  # with fewer, the advice on each says all that a ranking would
NEARLY_ALL = 0.9  # of the problems


def recommendations(comparison: Comparison) -> Iterator[Finding]:
    advice = {p.outline.name: each for p, each in comparison.advice.items() if p.rows}
    if len(advice) <= FEW_PROBLEMS:
        yield from (Finding(a.sentence, [a.row] if a.row else ()) for a in advice.values())
    else:
        yield from _by_method(advice)
    # Exact methods would always lead, and the advice has named them already.
    contests = [
        (ranking, [s for s in ranking.standings if s.method not in comparison.exact_methods])
        for ranking in comparison.rankings
        if len(ranking.problems) >= MIN_RANKED_PROBLEMS and _has_the_advised(ranking, advice)
    ]
    if contests := [contest for contest in contests if len(contest[1]) > 1]:
        # Of the budgets at which the most methods met, take the largest.
        yield Finding(_leader(*max(contests[::-1], key=lambda contest: len(contest[1]))))


def _has_the_advised(ranking: Ranking, advice: Mapping[str, Advice]) -> bool:
    """To name the leader of a ranking that lacks them would seem to contradict the advice."""
    ranked = {None, *(standing.method for standing in ranking.standings)}
    return all(advice[problem].method in ranked for problem in ranking.problems)


def _by_method(advice: Mapping[str, Advice]) -> Iterator[Finding]:
    groups: dict[str | None, dict[str, Advice]] = defaultdict(dict)
    for problem, each in advice.items():
        groups[each.method][problem] = each
    # Among methods that are level, noise picks the one named on each problem, so say that first.
    level = Counter(m for each in advice.values() if each.method for m in (each.method, *each.tied))
    safe = [method for method, count in level.most_common() if count >= NEARLY_ALL * len(advice)]
    if safe and len(set(groups) - {None}) > 1:
        least = min(level[method] for method in safe)
        start = f"{safe[0]} is" if len(safe) == 1 else f"Each of {listed(safe)} is"
        often = f"{least:,}{' or more' * (len(safe) > 1 and least < len(advice))}"
        yield Finding(
            f"{start} the best, or not clearly behind it, on {often} of {len(advice):,} problems."
        )
    for method, own in sorted(groups.items(), key=lambda item: (not item[0], -len(item[1]))):
        start = f"Use {method}" if method else "No method can be recommended"
        sentence = f"{start} on {len(own):,} of {len(advice):,} problems: {listed(list(own), 5)}."
        if len(own) == len(advice):
            sentence = f"{start} on {'all' if method else 'any of the'} {len(own):,} problems."
        chosen = [each.row for each in own.values() if each.row]
        for count, caveat in (
            (sum(bool(each.tied) for each in own.values()), "another method is about as good"),
            (sum(map(is_far_off, chosen)), "it is still far from the truth"),
            (sum(map(is_unreliable, chosen)), "its own diagnostics failed"),
        ):
            if count:
                where = "There" if count == len(own) else f"On {count:,} of them"
                sentence += f" {where}, {caveat}."
        yield Finding(sentence, chosen)


def _leader(ranking: Ranking, standings: Sequence[Standing]) -> str:
    first, *others = standings
    start = f"By error over {len(ranking.problems):,} problems at {budget_text(ranking.budget)}"
    rank = f"the best mean rank ({figure(first.mean_rank, 3)})"
    if len(standings) < len(ranking.standings):
        rank += " of the inexact methods"
    if level := [each.method for each in others if each.mean_rank == first.mean_rank]:
        return f"{start}, {listed([first.method, *level])} share {rank}."
    sentence = f"{start}, {first.method} has {rank}."
    beaten = [each.method for each in others if each.method in first.beats]
    unbeaten = [each.method for each in others if each.method not in beaten]
    if not beaten:
        return f"{sentence} The problems are too few, or too mixed, to show that it beats another."
    if not unbeaten:
        return f"{sentence} It is shown to beat all the others."
    return f"{sentence} It is shown to beat {listed(beaten)}, but not {listed(unbeaten)}."
