"""The rank of the hidden draw among a sampler's thinned draws is uniform (Talts et al.).

Each statistic's rank is scored from -1 to 1, and the test bets that its mean is not 0. A fair
gambler's wealth ever grows k-fold with a chance of at most 1 / k (Ville's inequality), so the
error rate holds however many data sets are looked at, and whatever the scores' law.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from harness.diagnostics.weights import WeightSums
from harness.errors import NoAnswer
from harness.estimate import Floats, Trace
from harness.running.method import Trait
from harness.truth.simulation import SimulatedCase
from harness.verification.calibration.statistics import OVERALL, statistics_of
from harness.verification.calibration.trials import CHECK, Call, Trials
from harness.verification.inquiry import Evidence
from harness.verification.samplers import MIN_TRUSTED_ESS
from harness.verification.sequential import MAX_SUSPECTS, ROUNDS

# Thinned draws: the first fifth is burn-in, the next gives a centre, and the rest are ranked.
FIFTH, BATCHES = 40, 8
# Of a statistic's variance that lies between batches of the ranked draws. Independent draws give
# 0.06, and this is an ESS of about 25.
MAX_BETWEEN = 0.3
SLACK = 0.1  # a mean rank from 45% to 55% is no fault: thinned chains are not quite independent
STAKES = np.array([0.25, 0.55, 0.9])[:, None, None]  # shares of the wealth; none can lose it all
SIGNS = np.array([1, -1])[:, None]
SUSPECT_WEALTH, RUIN = 10.0, 0.02
ROUND_SHARES = 0.65, 0.35  # of the log of the wealth still to win; the last round's calls cost most
MIN_DATA_SETS, MAX_DATA_SETS, PATIENCE_SECONDS = 16, 200, 15.0
MOVED_DRAWS = 16
# Draws that have converged rank alike among those of a call of a quarter of the length. Over the
# last round's data sets, their mean score is within about 0.05 of 0.
SHORTENING, MAX_GAP = 4, 0.2


class Scores(NamedTuple):
    """Of one data set: for each statistic, a mean rank among the sampler's draws, from -1 to 1."""

    hidden: Floats  # (K,) of the hidden draw
    local: Floats  # of the sampler's last draws, once we have moved them on
    gap: Floats  # of a shorter call's draws


class Bets:
    """Equal wealth for each stake, on each direction (2, K) of each statistic, as it is shared."""

    def __init__(self, shares: Floats) -> None:
        self._wealth = shares / shares.sum() / len(STAKES) * np.ones_like(STAKES)
        self.scores: list[Floats] = []

    def settle(self, scores: Floats) -> None:
        """No bet is made on a statistic whose score is NaN."""
        self._wealth *= 1 + STAKES * np.nan_to_num(SIGNS * scores - SLACK)
        self.scores.append(scores)

    @property
    def wealth(self) -> float:
        return float(self._wealth.sum())

    @property
    def shares(self) -> Floats:
        return self._wealth.sum(axis=0)

    def worst(self) -> tuple[int, Floats]:
        """Return the statistic that has won most, and the scores on which it was bet."""
        worst = int(self.shares.max(axis=0).argmax())
        scores = np.array(self.scores)[:, worst]
        return worst, scores[~np.isnan(scores)]


def rank_checks(trials: Trials) -> Evidence:
    """As in `sequential`, a screening names suspects, and two rounds of longer calls test them."""
    names = statistics_of(trials.source.case(0).problem).names()
    screening = _screened(trials, len(names))
    if screening.wealth < SUSPECT_WEALTH:
        return _passed(trials, len(screening.scores))
    shares = screening.shares
    least = max(np.sort(shares, axis=None)[-MAX_SUSPECTS], shares.max() / 100)
    suspects = (shares >= least).astype(float)
    for number, share in enumerate(ROUND_SHARES, 1):
        goal = (trials.rate * SUSPECT_WEALTH) ** -share
        hidden, local, gaps = Bets(suspects), Bets(suspects), []
        for scores in islice(_scores(trials, number), MAX_DATA_SETS):
            for bets, own in ((hidden, scores.hidden), (local, scores.local)):
                if bets.wealth < goal:
                    bets.settle(own)
            gaps.append(scores.gap)
            if not RUIN < min(hidden.wealth, local.wealth) < goal:
                break
        if hidden.wealth < RUIN:
            return _passed(trials, len(screening.scores))
        if min(hidden.wealth, local.wealth) < goal:
            return Evidence(
                CHECK,
                note=f"{_finding(screening, names)} A right chain that is slow, or trapped in one "
                "mode, would do the same, so this is not counted as a fault.",
            )
        suspects = np.minimum(hidden.shares, local.shares)
    if not _calls_agree(hidden, np.mean(gaps, axis=0)):
        return Evidence(
            CHECK,
            note=f"{_finding(hidden, names)} But a shorter call disagrees with those draws, so "
            "they have not converged, and this is no fault. Raise `samples` to judge it.",
        )
    return Evidence(
        CHECK, fault=f"{_finding(hidden, names)}\nThe draws mixed, and separate calls agreed."
    )


def _calls_agree(hidden: Bets, gaps: Floats) -> bool:
    """Take the mean scores (K,) of shorter calls' draws, which must not explain the fault."""
    worst, scores = hidden.worst()
    largest = np.abs(gaps[[*range(len(OVERALL)), worst]]).max()
    return bool(largest < min(MAX_GAP, abs(scores.mean()) / 2))


def _screened(trials: Trials, count: int) -> Bets:
    """Half of the wealth is on the overall statistics, where faults show first."""
    shares = np.where(np.arange(count) < len(OVERALL), 1 / len(OVERALL), 1 / count)
    bets, started = Bets(np.stack((shares, shares))), trials.clock()
    for done, scores in enumerate(islice(_scores(trials, 0), MAX_DATA_SETS), 1):
        bets.settle(scores.hidden)
        is_long = done >= MIN_DATA_SETS and trials.clock() - started > PATIENCE_SECONDS
        if bets.wealth >= SUSPECT_WEALTH or (is_long and bets.wealth < 1):
            break
    return bets


def _passed(trials: Trials, count: int) -> Evidence:
    if count < MIN_DATA_SETS:
        return trials.too_slow()
    # Winning the screening takes about 5 nats, and a data set gives 1.5 times the squared excess.
    least = (SLACK + (3.5 / count) ** 0.5) / 2
    return Evidence(
        CHECK,
        passed=f"holds on {count} simulated data sets. It would have caught a mean rank of the log "
        f"density or likelihood outside about {0.5 - least:.0%} to {0.5 + least:.0%}.",
    )


def _finding(bets: Bets, names: list[str]) -> str:
    worst, scores = bets.worst()
    return (
        f"Over {len(scores)} simulated data sets, {names[worst]} was higher at the true values "
        f"than at {(1 + scores.mean()) / 2:.0%} of the draws, where it should be 50%."
    )


def _scores(trials: Trials, number: int) -> Iterator[Scores]:
    return trials.results(partial(_ranked, trials, number), ROUNDS[number][1])


def _ranked(trials: Trials, number: int, case: SimulatedCase, call: Call) -> Scores | None:
    """Score one data set of that round, unless the draws do not mix.

    No run can see a mode that it missed. But a right chain's draws follow the posterior within
    their own mode, so a fault must show in the local scores too. The screening needs none.
    """
    answer, statistics = call(), statistics_of(case.problem)
    is_trusted = answer.reliable or Trait.BLACK_BOX in trials.method.traits
    rng = np.random.default_rng(trials.stream())
    if not (is_trusted and answer.trace) or _ess(answer.trace) < MIN_TRUSTED_ESS:
        return None
    draws = _thinned(answer.trace, rng)
    reference = draws[FIFTH : 2 * FIFTH]
    table = statistics.table(reference, np.vstack((draws, case.draw)))
    first, ranked, hidden = table[:FIFTH], table[2 * FIFTH : -1], table[-1:]
    is_mixed = _between_batches(ranked) < MAX_BETWEEN
    is_frozen = (draws[2 * FIFTH :] == draws[-1]).all()
    if is_frozen or not is_mixed[:2].all() or is_mixed.mean() < 0.5:
        return None
    local = gap = np.zeros(len(is_mixed))
    if number:
        moved = statistics.moved(draws[2 * FIFTH :], MOVED_DRAWS, trials.stream())
        # Many short chains side by side look mixed. Their own drift is taken off.
        drift = _score(ranked[-FIFTH:], first)
        local = np.clip(_score(statistics.table(reference, moved), ranked) - drift, -1, 1)
    # Draws that are shuffled, resampled or listed chain by chain hide even that from one call.
    if number == len(ROUNDS) - 1:
        with suppress(NoAnswer):
            if (short := call(trials.samples // SHORTENING).trace) and _ess(short):
                others = _thinned(short, rng)[2 * FIFTH :]
                gap = _score(statistics.table(reference, others), ranked)
    return Scores(np.where(is_mixed, _score(hidden, ranked), np.nan), local, gap)


def _log_weights(trace: Trace) -> Floats:
    logs = np.zeros(trace.draws.shape[:2]) if trace.log_weights is None else trace.log_weights
    return logs.ravel()


def _ess(trace: Trace) -> float:
    return WeightSums.of(_log_weights(trace)).ess if trace.draws.size else 0.0


def _thinned(trace: Trace, rng: Generator) -> Any:
    """Return draws that are evenly spaced, or resampled in their order. Chains' starts lead."""
    chains, length, _ = trace.draws.shape
    is_late = np.tile(np.arange(length) >= length // 5, chains)
    order = np.argsort(is_late, kind="stable")
    logs = _log_weights(trace)[order]
    totals = np.exp(logs - logs.max()).cumsum()
    places = (np.arange(5 * FIFTH) + rng.random()) / (5 * FIFTH) * totals[-1]
    picks = order[np.searchsorted(totals, places)]
    return trace.draws.reshape(len(order), -1)[picks][:, np.argsort(trace.columns)]


def _between_batches(table: Floats) -> Floats:
    from scipy.stats import rankdata

    ranks = rankdata(table, axis=0)
    means = ranks.reshape(BATCHES, -1, ranks.shape[1]).mean(axis=1)
    return means.var(axis=0) / np.maximum(ranks.var(axis=0), 1e-9)


def _score(rows: Floats, among: Floats) -> Floats:
    """Return the rows' mean rank, from -1 to 1. A tie counts half, as if broken at random."""
    return np.mean(
        [(row > among).mean(axis=0) - (row < among).mean(axis=0) for row in rows], axis=0
    )
