"""Is a method right? The call behind `harness verify`."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

from harness.errors import InputError
from harness.experiment.config.choices import resolve
from harness.methods.registry import method_classes
from harness.problems.load import as_evidence, load_problem
from harness.problems.sequential.problem import SequentialProblem
from harness.problems.tasks import JOINT, PAIRS, SMOOTHING, Pair
from harness.running.method import Method
from harness.truth.blinding import blinded
from harness.verification import suite
from harness.verification.battery import battery
from harness.verification.outcome import Verification

MIN_SAMPLES = 100


def verify(
    *methods: Any,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    samples: int | None = None,
    model: Any = None,
    evidence: Mapping[Any, Any] | None = None,
    evidence_file: str | PathLike[str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
    **more_options: Any,
) -> Verification:
    """Check methods, named as for `query`, against exact answers; with none, all built in.

    Their options go in `options`, or in further keywords. `model` adds a problem of your own to
    the battery, with its `parameters`, and calibrates the methods on data simulated from it.
    `samples` is what one call is given in the first round; by default it follows the
    sampler's speed.
    """
    if (options := {**(options or {}), **more_options}) and not methods:
        raise InputError(f"name the method whose option {next(iter(options))!r} is.")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number from 0 up, not {seed!r}.")
    if samples is not None and not samples >= MIN_SAMPLES:
        raise InputError(f"verification needs at least {MIN_SAMPLES} samples, not {samples}.")
    if model is None and (evidence or evidence_file):
        raise InputError("evidence needs a model of your own: the battery brings its evidence.")
    if model is None and parameters:
        raise InputError("parameters need a model of your own, which they are passed to.")
    problems = []
    if model is not None:
        problems = [
            load_problem(
                model, evidence=evidence, evidence_file=evidence_file, parameters=parameters
            )
        ]
        if isinstance(series := problems[0], SequentialProblem):
            problems.append(replace(series, task=SMOOTHING))

    def repeat(method: Any, samples: int) -> str:
        if not isinstance(method, str) or not isinstance(model, str | PathLike | None):
            name = (
                repr(method) if isinstance(method, str) else getattr(method, "__name__", "method")
            )
            own = "" if model is None else ", model=..., evidence=..."
            own += f", parameters={parameters!r}" if parameters else ""
            own += f", options={options!r}" if options else ""
            return f"harness.verify({name}, seed={seed}, samples={samples}{own})"
        words: Sequence[object] = [
            *("harness", "verify", method, "--seed", seed, "--samples", samples),
            *(word for pair in options.items() for word in ("--set", _typed(*pair))),
            *(("--model", model) if model else ()),
            *(word for pair in (parameters or {}).items() for word in ("--param", _typed(*pair))),
            *(("--evidence-file", evidence_file) if evidence_file else ()),
            *(
                word
                for name, state in (as_evidence(evidence) or {}).items()
                for word in ("-e", f"{name}={state}")
            ),
        ]
        return shlex.join(map(str, words))

    named = [(given, *found) for given in methods for found in _resolved(given, options)]
    candidates = [
        suite.Candidate(method, pair, partial(repeat, given))
        for given, method, pair in (named if methods else _built_in())
    ]
    settings = suite.Settings(seed=seed, samples=int(samples) if samples else None)
    return suite.verify(candidates, settings, problems, on_progress)


def _built_in() -> Iterator[tuple[str, Method, Pair]]:
    for pair in PAIRS:
        for method in method_classes(*pair):
            if not method.is_foreign:
                yield method.name, method(), pair


def _resolved(given: Any, options: Mapping[str, Any]) -> list[tuple[Method, Pair]]:
    """A built-in name is an algorithm for each pair. Those that lack an option are left out."""
    choice, found, refusals = resolve(given), list[tuple[Method, Pair]](), []
    if choice.adapter is None:
        for pair in choice.pairs:
            try:
                found.append((choice.make(*pair, options), pair))
            except InputError as error:
                refusals.append(error)
        if not found:
            raise refusals[0]
        return [each for each in found if not _repeats_marginals(*each)]
    method = choice.adapter.with_options(choice.settings(options)).keeping_all_draws()
    pairs = [pair for pair in choice.pairs if not _repeats_marginals(method, pair)]
    first = {pair: battery(*pair, is_black_box=True)[0].problem for pair in pairs}
    return [(method, pair) for pair in first if method.is_for_task_of(blinded(first[pair]))]


def _repeats_marginals(method: Method, pair: Pair) -> bool:
    """Others' joints are our own tally of the draws or marginals that are checked already."""
    return pair[1] == JOINT and method.is_foreign and JOINT.name not in method.tasks


def _typed(option: str, value: object) -> str:
    return f"{option}={value if isinstance(value, str) else json.dumps(value, default=str)}"
