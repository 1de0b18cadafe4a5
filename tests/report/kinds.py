"""Made-up problems of every kind, whose names hold markup."""

from dataclasses import replace

import numpy as np

from harness.estimate import Estimate, Explanation, Series, Statistic, Trace
from harness.problems.tasks import LEARNING, MAP, MARGINALS, Kind
from harness.running.trial import Status
from tests.scoring.studies import counted, quantities_of, stored_problem, stored_row

MARKUP = '</script><b>x</b><a href="#x">&amp;%{y}'


def outlined(problem, **fields):
    return replace(problem, outline=replace(problem.outline, **fields))


def discrete(rng, name=MARKUP, methods=(MARKUP, "weighted"), variables=2, budgets=(100, 10_000)):
    draws = rng.integers(2, size=(4, 500, 1), dtype=np.uint8)
    traces = [Trace(draws, np.arange(1)), Trace(draws, np.arange(1), rng.normal(size=(4, 500)))]
    rows = [
        stored_row(
            [
                replace(
                    answer,
                    values=np.tile(answer.values, variables),
                    standard_errors=np.tile(answer.standard_errors, variables),
                    trace=traces[place % 2],
                )
                for answer in counted(rng, [0.3, 0.7], samples, 5)
            ],
            method,
            samples=samples,
        )
        for place, method in enumerate(methods)
        for samples in budgets
    ]
    quantities = quantities_of({f"{MARKUP}{v}": [MARKUP, "01"] for v in range(variables)})
    problem = stored_problem(
        [*rows, stored_row([Status.SKIPPED], "no")], [0.3, 0.7] * variables, name, quantities
    )
    children = np.arange(1, variables)
    return outlined(problem, edges=np.column_stack((children // 2, children)))


def real(rng, pair, variables, methods=("sampler",), **fields):
    moments = np.tile([0.0, 1.0], len(variables))
    statistic = [Statistic.MEAN, Statistic.VARIANCE] * len(variables)
    quantities = quantities_of(dict.fromkeys(variables, ("mean", "variance")), statistic)
    answers = [
        Estimate(values=moments + rng.normal(0, 0.1, len(moments)), seconds=0.1, **fields)
        for _ in range(3)
    ]
    x = np.linspace(-3, 3, 50)
    densities = {variables[0]: Series("value", x, np.exp(-x * x / 2) / 2.5)}
    rows = [stored_row(answers, method) for method in methods]
    return stored_problem(rows, moments, pair[0].value, quantities, pair, densities=densities)


def every_kind(rng):
    rising = Series("seconds", np.array([0.01, 0.1]), np.array([-9.0, -2.0]))
    best = Estimate(
        assignment=np.array([0, 1, 1, 0]),
        map_log_value=-2.0,
        upper_bound=-1.0,
        explanations=tuple(Explanation(np.zeros(4, int), value) for value in (-2.0, -3.0)),
        series={"value": rising},
        seconds=0.2,
    )
    pixels = quantities_of(dict.fromkeys("abcd", "01"))
    decoding = stored_problem(
        [stored_row([best] * 2)], None, "map", pixels, (Kind.NETWORK, MAP), map_log_value=-2.0
    )
    ess = Series("step", np.arange(3.0), np.array([90.0, 30.0, 80.0]))
    return [
        discrete(rng),
        outlined(decoding, picture=np.eye(2)),
        real(
            rng,
            (Kind.DENSITY, MARGINALS),
            ["mu"],
            trace=Trace(rng.normal(size=(4, 99, 1)), np.arange(1)),
        ),
        real(
            rng,
            (Kind.TIME_SERIES, MARGINALS),
            [f"level[{step}]" for step in range(3)],
            series={"ess": ess},
        ),
        *(outlined(real(rng, (Kind.DATA, LEARNING), ["w"], "ab"), rows=n) for n in (100, 1000)),
    ]
