"""Which checks each method gets, on which cases, and what they add up to."""

import os
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from time import process_time
from typing import NamedTuple

import numpy as np

from harness.errors import Declined, HarnessError, InputError, NoAnswer
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.problems.tasks import MARGINALS, Kind, Pair, described
from harness.running.method import Guarantee, Method, Trait
from harness.scoring.accuracy import has_error_bars
from harness.truth.blinding import blinded, why_declined
from harness.truth.simulation import simulator
from harness.verification.battery import battery, discrete_latent, faint
from harness.verification.calibration import calibration_checks
from harness.verification.calibration.trials import CHECK as CALIBRATION
from harness.verification.calibration.trials import Trials
from harness.verification.cases import Case, Role, own_cases
from harness.verification.inquiry import Evidence, Inquiry
from harness.verification.invariants import CONVERGENCE, invariant_checks, largest_gap
from harness.verification.outcome import UNCHECKED, Check, MethodOutcome, Verification, note
from harness.verification.samplers import sampler_checks, seed_checks
from harness.verification.sequential import MIN_CALLS
from harness.verification.solvers import (
    approximation_checks,
    are_alike,
    convergence_checks,
    optimum_checks,
)
from harness.verification.steps import step_checks
from harness.verification.weights import UNDERFLOW, ladder_checks, tail_checks

FALSE_ALARMS = 1e-4  # of a whole verification, over all its methods and checks
TESTS_A_CASE = 5  # joint law, estimates, evidence, error bars, invariance
SAMPLES = (250, 500, 1000, 2000, 4000, 8000, 16_000)  # of one call; code that is slow gets fewer
BUILT_IN_SAMPLES = 4000
SECONDS_A_CALL = 0.1
# Where evidence is rare, code that counts accepted draws would take hours, and is left out.
RARE_EVIDENCE, PROBED_SAMPLES, SLOWEST_RARE_CALL = 0.01, 25, 0.3
# Steps are small, so that a wait is noticed before it is long. No rejection gets to the last.
FADING_EVIDENCE = tuple(np.geomspace(0.1, 1e-9, 17).tolist())
FAINT_SAMPLES = 1000  # at most: underflow is no slight fault
# On a typical case, in probability or in deviations. Checks that are blinder are no pass.
LARGEST_MISSED_BIAS = {Kind.NETWORK: 0.3, Kind.DENSITY: 1.0}
# These hold of many a wrong method, so they alone are no pass.
FORMAL_CHECKS = ("seeds", "valid answers", "reach", "mixing")
UNITS = {"evidence": " of Z", "error bars": " in coverage"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    seed: int = 0
    samples: int | None = None  # by default, chosen from the method's speed
    rate: float = FALSE_ALARMS


class Candidate(NamedTuple):
    """A method, on one of the kinds and tasks that it serves."""

    method: Method
    pair: Pair
    repeat: Callable[[int], str] | None = None  # the command that repeats a call of these samples


def verify(
    candidates: Sequence[Candidate],
    settings: Settings = Settings(),
    problems: Sequence[Problem] = (),
    on_progress: Callable[[str], None] = lambda _: None,
) -> Verification:
    """Check each candidate on its battery, and on those of `problems` that it serves."""
    served = [p for p in problems if any(one.pair == (p.kind, p.task) for one in candidates)]
    if problems and not served:
        first = problems[0]
        raise InputError(f"none of these methods is for {described(first.kind, first.task)}.")
    own = {(problem.kind, problem.task): own_cases(problem) for problem in served}
    settings = replace(settings, rate=settings.rate / len(candidates))
    results = []
    for candidate in candidates:
        method, pair, _ = candidate
        on_progress(f"{method} ({described(*pair)})")
        cases = battery(*pair, is_black_box=Trait.BLACK_BOX in method.traits)
        declines_all = all(why_declined(method, case.problem) for case in cases)
        if declines_all and pair == (Kind.DENSITY, MARGINALS):
            cases = [*cases, discrete_latent()]
        if method.guarantee != Guarantee.CONSISTENT:
            cases = [case for case in cases if case.role is Role.PLAIN]
        yours, notes = _applicable(method, own.get(pair, []))
        try:
            checks, is_declined = _checks(candidate, [*cases, *yours], settings) + notes, False
        except Declined as reason:
            checks = [Check(UNCHECKED, False, f"Nothing was checked: it {reason}.")]
            is_declined = True
        results.append((MethodOutcome(str(method), described(*pair), checks), is_declined))
    # Which tasks a function or a program serves may show only when it is run.
    answering = {outcome.method for outcome, is_declined in results if not is_declined}
    return Verification(
        [each for each, is_declined in results if not (is_declined and each.method in answering)]
    )


def _applicable(method: Method, cases: list[Case]) -> tuple[list[Case], list[Check]]:
    """Return those of a user's cases that the method is checked on, or a note on why none."""
    if not cases:
        return [], []
    reason = why_declined(method, cases[0].problem)
    if method.guarantee != Guarantee.CONSISTENT and cases[0].role is Role.PLAIN:
        cases = cases[:1]
    elif method.guarantee == Guarantee.APPROXIMATE:
        reason = reason or "is approximate, and there is no truth to measure its error by"
    if not reason:
        return cases, []
    return [], [
        note(UNCHECKED, f"it is not checked on {cases[0].problem.name}, since it {reason}.")
    ]


def _checks(candidate: Candidate, cases: list[Case], settings: Settings) -> list[Check]:
    """Stop at the first fault: the cases grow, so that is the smallest that shows it."""
    method, _, repeat = candidate
    reasons = [why_declined(method, case.problem) for case in cases]
    cases = [case for case, reason in zip(cases, reasons, strict=True) if not reason]
    if not cases:
        raise Declined(reasons[0])
    rate = settings.rate / (len(cases) * TESTS_A_CASE)
    found: list[tuple[Case, Evidence]] = []
    samples, refusals = settings.samples or 0, []
    for case in cases:
        inquiry = Inquiry(method, case, samples, settings.seed, rate)
        try:
            with case.problem.scope:
                samples = samples or _affordable(inquiry)
                if case.role is Role.SIMULATED:  # the last case; its calls grow as they need to
                    samples = settings.samples or SAMPLES[0]
                for evidence in _examined(replace(inquiry, samples=samples)):
                    found.append((case, evidence))
                    if evidence.fault:
                        break
        except Declined as refusal:
            refusals.append(refusal)
            if case.role is Role.SIMULATED:
                found.append((case, Evidence(CALIBRATION, note=f"It {refusal}.")))
        except HarnessError as fault:
            if case.is_optional:
                refusals.append(Declined(f"fails on {case}"))
                text = f"It is not checked here, since {str(fault).splitlines()[0]}"
                found.append((case, Evidence("output", note=text)))
            else:
                found.append((case, Evidence("output", fault=str(fault))))
        except Exception:  # a finding on this method, and the others are still to be verified
            found.append((case, Evidence("output", fault=traceback.format_exc().rstrip())))
        if found and (last := found[-1][1]).fault:
            samples = samples or SAMPLES[0]
            again = f"\nRepeat with: {repeat(samples)}" if repeat else ""
            hint = f"\n{UNDERFLOW}" * (case.role is Role.FAINT)
            failure = Check(last.check, False, f"On {case}:\n{last.fault}{hint}{again}")
            return [*_summarised([item for item in found if item[1].check != last.check]), failure]
    if len(refusals) == len(cases):
        raise refusals[0]
    return _concluded(found, cases[0].problem.kind)


def _concluded(found: list[tuple[Case, Evidence]], kind: Kind) -> list[Check]:
    """No fault was found. That is a pass only if some check could have found one."""
    sizes = [evidence.sensitivity for _, evidence in found if evidence.sensitivity is not None]
    if sizes and np.median(sizes) > LARGEST_MISSED_BIAS.get(kind, np.inf):
        return [Check("output", False, "Its calls give too few draws to judge. Raise `samples`.")]
    if (worst := max(found, key=lambda item: item[1].error, default=None)) and worst[1].error:
        found = [*(item for item in found if item[1].check != worst[1].check), worst]
    checks = _summarised(found)
    if any(e.check not in FORMAL_CHECKS and _has_held(e) for _, e in found):
        return checks
    text = "It made no promise that could be checked against the truth."
    advice = "Declare its guarantee as exact or consistent, or a trait such as exact-on-trees."
    return [*checks, Check(UNCHECKED, False, f"{text} {advice}")]


def _examined(inquiry: Inquiry) -> Iterator[Evidence]:
    method, case = inquiry.method, inquiry.case
    is_black_box = Trait.BLACK_BOX in method.traits
    is_bare_step = is_black_box and Trait.STEP in method.traits
    if case.role is Role.SIMULATED:
        if is_black_box and not is_bare_step and _may_wait_for_evidence(inquiry):
            text = "It is slow or finds nothing on rare evidence, as rejection would,"
            yield Evidence(CALIBRATION, note=f"{text} so it is not checked here.")
            return
        source, rate = simulator(case.problem, inquiry.seed), TESTS_A_CASE * inquiry.rate
        trials = Trials(method, source, inquiry.samples, rate, _processor_seconds)
        yield from calibration_checks(trials)
        return
    if case.role is Role.LADDER:
        if not is_bare_step:  # which has no weights to show
            yield from ladder_checks(inquiry)
        return
    if case.role is Role.FAINT:
        inquiry = replace(inquiry, samples=min(inquiry.samples, FAINT_SAMPLES))
        if not is_bare_step and (scale := _faintest_evidence(inquiry)):
            text = f"It is slow or finds nothing on evidence of probability {scale:.0e}, as"
            yield Evidence("output", note=f"{text} rejection would, so it is not checked here.")
            return
    elif is_black_box and _counts_accepted_draws(inquiry):
        text = "Its time grows with the rarity of the evidence, so this problem is left out."
        yield Evidence("output", note=f"{text} `samples` counts attempts, not accepted draws.")
        return
    if Trait.STEP in method.traits and not case.problem.asks_joints:
        yield from step_checks(inquiry)
        if is_black_box:  # the rest of such a run is our code
            return
    if method.guarantee == Guarantee.CONSISTENT and not case.problem.task.is_optimum:
        yield from _over_seeds(inquiry)
        return
    try:
        answer = inquiry.run(0, 0)
    except NoAnswer as error:
        yield Evidence("output", fault=f"It found no answer: {error}")
        return
    yield from invariant_checks(method, case, answer)
    if method.guarantee == Guarantee.APPROXIMATE:
        yield from approximation_checks(inquiry, answer)
    elif case.problem.kind is Kind.NETWORK and case.problem.task.is_optimum and not answer.exact:
        yield from optimum_checks(inquiry, answer)


def _over_seeds(inquiry: Inquiry) -> Iterator[Evidence]:
    """Only its answers tell whether a consistent method is a sampler or a solver."""
    answers, case = inquiry.answers(0), inquiry.case
    is_solver = len(answers) >= MIN_CALLS and are_alike(answers)
    is_solver = is_solver and (answers[0].exact or not answers[0].trace)
    if is_solver and has_error_bars(answers[0]):  # a fixed seed, unless it has no error to make
        is_solver = not (gap := largest_gap(case, answers[0])) or gap.size <= CONVERGENCE
    if not is_solver:
        yield from seed_checks(inquiry)
        yield from sampler_checks(inquiry)
        yield from tail_checks(inquiry)
    elif not answers[0].exact:
        yield from convergence_checks(inquiry, answers[0])
    for answer in answers[:1] if is_solver else answers:
        if not inquiry.is_our_summary(answer):
            yield from invariant_checks(inquiry.method, case, answer)


def _processor_seconds() -> float:
    return process_time() + os.times().children_user  # a program's time is its own process's


def _seconds(inquiry: Inquiry, samples: int) -> float:
    inquiry.method.prepare(blinded(inquiry.case.problem))
    started = _processor_seconds()
    with suppress(NoAnswer):
        replace(inquiry, samples=samples).run(0, 0)
    return _processor_seconds() - started


def _counts_accepted_draws(inquiry: Inquiry) -> bool:
    """Tell a sampler that would take far longer on rare evidence than on the first case."""
    case = inquiry.case
    if (case.problem.kind, case.problem.task) != (Kind.NETWORK, MARGINALS) or (
        case.truth.log_evidence or 0
    ) > np.log(RARE_EVIDENCE):
        return False
    plain = replace(inquiry, case=battery(Kind.NETWORK, MARGINALS)[0])
    size = len(case.problem.quantities.variables)
    return any(
        _seconds(inquiry, count) > max(SLOWEST_RARE_CALL, 20 * size * _seconds(plain, count))
        for count in (PROBED_SAMPLES, *(count for count in SAMPLES[::2] if count < inquiry.samples))
    )


def _faintest_evidence(inquiry: Inquiry) -> float | None:
    """Return the probability that is too much for code that draws until it meets the evidence.

    Rejection does, and a chain's start may. That is right, but would never return on tiny weights.
    """
    if inquiry.case.problem.kind is not Kind.NETWORK:
        return None
    limit = np.inf
    for scale in FADING_EVIDENCE:
        probe = replace(inquiry, case=faint(scale), samples=SAMPLES[0])
        started = _processor_seconds()
        try:
            probe.run(0, 0)
        except Declined:
            raise
        except HarnessError:
            return scale
        seconds = _processor_seconds() - started
        if inquiry.method.is_foreign and seconds > limit:
            return scale
        limit = min(limit, SLOWEST_RARE_CALL + 3 * seconds)
    return None


def _may_wait_for_evidence(inquiry: Inquiry) -> bool:
    """Typical evidence is at least about as probable as one of its outcomes picked at random."""
    if not isinstance(problem := inquiry.case.problem, DiscreteProblem):
        return False
    log_outcomes = np.log(problem.model.factors.cardinality[list(problem.evidence)]).sum()
    scale = _faintest_evidence(inquiry)
    return scale is not None and bool(-np.log(scale) < log_outcomes)


def _affordable(inquiry: Inquiry) -> int:
    """The first case has one free variable, and the others cost about three times as much."""
    if not inquiry.method.is_foreign or inquiry.method.guarantee != Guarantee.CONSISTENT:
        return BUILT_IN_SAMPLES

    def quickest(count: int) -> float:
        return min(_seconds(inquiry, count) for _ in range(2))

    overhead = quickest(SAMPLES[0])
    for count, more in pairwise(SAMPLES):
        if 3 * (quickest(more) - overhead) > SECONDS_A_CALL:
            return count
    return SAMPLES[-1]


def _has_held(evidence: Evidence) -> bool:
    """A case with too few draws to show any bias has shown nothing."""
    return not evidence.note and (evidence.sensitivity or 0) < 1


def _summarised(found: Sequence[tuple[Case, Evidence]]) -> list[Check]:
    checks = []
    for name in dict.fromkeys(evidence.check for _, evidence in found):
        own = [(case, evidence) for case, evidence in found if evidence.check == name]
        for text in dict.fromkeys(e.note for _, e in own if e.note):
            where = " and ".join(str(case) for case, e in own if e.note == text)
            checks.append(note(name, f"on {where}. {text}"))
        checks += [Check(name, True, e.passed) for _, e in own if e.passed]
        if held := {c: e.sensitivity for c, e in own if _has_held(e) and not e.passed}:
            detail = f"holds on {len(held)} problem{'s' * (len(held) > 1)}."
            if sizes := [size for size in held.values() if size is not None]:
                typical = f"{np.median(sizes):.2g}{UNITS.get(name, '')}"
                detail += f" It would have caught a bias of about {typical}"
                detail += f" ({max(sizes):.2g} on the hardest)."
            checks.append(Check(name, True, detail))
    return checks
