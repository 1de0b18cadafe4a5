import inspect
from enum import Enum
from functools import partial, wraps
from typing import Literal

import numpy as np
import pytest

import harness
from harness.errors import InputError
from harness.experiment.config.choices import resolve
from harness.experiment.config.schema import MethodEntry
from harness.methods.users.function import user_method
from harness.methods.users.options import RESERVED
from harness.problems.load import load_problem
from harness.problems.tasks import MARGINALS, Kind
from tests.support import answer

NONE = inspect.Parameter.empty


class Scan(Enum):
    RANDOM = "random"


def received(given, default=NONE, annotation=NONE):
    seen = []

    def function(model, evidence, samples, rng, *, step):
        seen.append(step)
        return {"log_evidence": 0.0}

    function.__kwdefaults__ = {} if default is NONE else {"step": default}
    function.__annotations__ = {} if annotation is NONE else {"step": annotation}
    method = resolve(function).make(Kind.NETWORK, MARGINALS, {"step": given})
    answer(method, load_problem("sprinkler"), samples=1)
    return seen[0]


@pytest.mark.parametrize(
    ("given", "default", "annotation", "expected"),
    [
        ("8", 4, NONE, 8),
        ("1e3", 4, NONE, 1000),
        ("0.5", 4, NONE, 0.5),
        ("null", 4, NONE, None),
        ("2", 0.5, NONE, 2.0),
        (2, 0.5, NONE, 2.0),
        ("inf", 0.5, NONE, np.inf),
        ("false", True, NONE, False),
        ("0", True, NONE, False),
        ("007", "a", NONE, "007"),
        ("no", "a", NONE, "no"),
        ("3", None, NONE, 3),
        ("1.5e-2", None, NONE, 0.015),
        ("False", NONE, NONE, False),
        ("geometric", NONE, NONE, "geometric"),
        (["1", "x", ["2.5"]], None, NONE, [1, "x", [2.5]]),
        ({"a": "1"}, {}, NONE, {"a": 1}),
        (["1", "2"], (1.0, 0.5), NONE, (1.0, 2.0)),
        ("1, 2.5", [1], NONE, [1, 2.5]),
        (["1"], ["a"], NONE, ["1"]),
        (["1"], (), NONE, (1,)),
        ("random", Scan.RANDOM, NONE, Scan.RANDOM),
        (len, "a", NONE, len),
        ("2", 1, float, 2.0),
        ("1e3", NONE, int, 1000),
        ("4", None, str | None, "4"),
        ("None", 3, "int | None", None),
        ("null", None, int, None),
        ("yes", NONE, bool, True),
        ("2", 1, Literal[1, 2], 2),
        (["1", "2"], None, tuple[float, ...], (1.0, 2.0)),
        ("3", 1, "Unimported", 3),
    ],
)
def test_text_is_converted_by_annotation_else_by_default(given, default, annotation, expected):
    assert repr(received(given, default, annotation)) == repr(expected)


@pytest.mark.parametrize(
    ("given", "default", "annotation"),
    [
        ("many", 4, NONE),
        ("true", 4, NONE),
        ("0.5", 4, int),
        ("yes", 0.5, float),
        ("maybe", True, NONE),
        (["1", "x"], [1], NONE),
        ("c", "a", Literal["a", "b"]),
    ],
)
def test_text_of_the_wrong_type_is_refused(given, default, annotation):
    with pytest.raises(InputError, match=r"method 'function', option step=.*: Input should be"):
        received(given, default, annotation)


def tempered(model, evidence, samples, rng, *, levels=4, name="a"):
    return {"log_evidence": -levels}


def test_unknown_missing_and_reserved_options_are_refused():
    with pytest.raises(InputError, match=r"no option 'level'\. Did you mean 'levels'"):
        user_method(tempered, options={"level": 2})
    with pytest.raises(InputError, match="needs its option 'size'"):
        user_method(lambda m, e, n, rng, *, size: None)
    with pytest.raises(InputError, match="cannot have an option named 'seed'"):
        user_method(lambda m, e, n, rng, *, seed=0: None)


def test_the_reserved_names_are_those_of_configs_and_query():
    keywords = inspect.signature(harness.query).parameters.keys() - {"more_options"}
    assert keywords | MethodEntry.model_fields.keys() == RESERVED


def test_partials_wrappers_and_callable_objects_have_options():
    class Callable:
        def __call__(self, model, evidence, samples, rng, *, levels: "int" = 4):
            return {"log_evidence": -levels}

    def seeded(model, evidence, samples, rng, levels, seed):
        return {"log_evidence": -levels - seed}

    wrapped = wraps(tempered)(lambda *arguments, **options: tempered(*arguments, **options))
    problem = load_problem("sprinkler")
    for function, default in [
        (partial(tempered, levels=2), 2),
        (partial(seeded, levels=3, seed=0), 3),
        (Callable(), 4),
        (wrapped, 4),
    ]:
        assert answer(user_method(function), problem, samples=1).log_evidence == -default
        method = user_method(function, options={"levels": "7"})
        assert answer(method, problem, samples=1).log_evidence == -7


def test_seeds_follow_the_values_of_options_and_not_their_spelling():
    default, spelt, other = (
        user_method(tempered, options=options) for options in ({}, {"levels": "4"}, {"levels": 5})
    )
    assert default.digest == spelt.digest != other.digest
    assert (str(default), str(other)) == ("tempered", "tempered(levels=5)")


def test_an_object_as_an_option_reaches_the_worker_and_the_key(tmp_path):
    def shifted(model, evidence, samples, rng, *, shift=abs):
        return {"log_evidence": shift(samples)}

    def found(shift):
        methods = [{"method": shifted, "shift": shift, "replicates": 1}]
        results = harness.compare("sprinkler", methods=methods, samples=5, out=tmp_path, jobs=1)
        return results.summary.log_evidence.item()

    # They agree at the probe's 200 samples, so only their content tells them apart.
    assert (found(lambda n: -1.0 * (n < 9)), found(lambda n: -2.0 * (n < 9))) == (-1, -2)


def test_a_declaration_replaces_the_guess():
    @harness.declare(kind="density", task="map", guarantee="approximate")
    def climber(target, x0, n, generator):
        return {"map": x0}

    method = user_method(partial(climber))
    assert (method.kinds, method.tasks, method.guarantee) == (("density",), ("map",), "approximate")
    assert method.declines(load_problem("gaussian")) == "is for map on a density"
    with pytest.raises(InputError, match=r"no kind 'densty'\. Did you mean 'density'"):
        harness.declare(kind="densty")


def test_a_parameter_that_is_not_keyword_only_says_how_to_become_an_option():
    with pytest.raises(InputError, match="to make 'levels' an option, put a `\\*` before it"):
        user_method(lambda model, evidence, samples, rng, levels=3: {}, options={"levels": 5})
