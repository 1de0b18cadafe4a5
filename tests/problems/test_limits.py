import inspect
import tracemalloc
from contextlib import contextmanager
from importlib import import_module
from itertools import combinations
from typing import get_args

import numpy as np
import pytest
from scipy import sparse

import harness
from harness.errors import Declined, InputError, NoAnswer
from harness.experiment.config.schema import Limits
from harness.problems import catalog
from harness.problems.continuous import gaussians
from harness.problems.continuous.fill import factor_exceeds
from harness.problems.load import load_problem

# These are only numbers in a formula.
SIZES_NOTHING = {"seed", "successes", "trials"}


def takes_whole_number(annotation):
    if getattr(annotation, "__origin__", None) is tuple:
        return False
    return annotation is int or any(map(takes_whole_number, get_args(annotation)))


def sizes_of(entry):
    listed = inspect.signature(entry.make).parameters
    whole = [name for name in listed if takes_whole_number(listed[name].annotation)]
    return [name for name in whole if name not in SIZES_NOTHING]


SIZES = [(entry.name, size) for entry in catalog.entries() for size in sizes_of(entry)]
PAIRS = [
    (entry.name, *pair)
    for entry in catalog.entries()
    for pair in combinations(sizes_of(entry), 2)
    if "causes" not in pair  # they add to a diagnosis network's size, and multiply nothing
]


@contextmanager
def within_megabytes(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit * 2**20
    finally:
        tracemalloc.stop()


def test_the_walk_finds_sizes_of_every_kind():
    known = {("potts", "states"), ("gaussian-field", "rows"), ("growth", "steps")}
    assert known <= set(SIZES)


@pytest.mark.parametrize(("model", "size"), SIZES)
@pytest.mark.parametrize("value", [6e7, 6e17])
def test_every_size_is_refused_before_anything_large_is_made(model, size, value):
    load_problem(model)  # for its imports
    with within_megabytes(5), pytest.raises(InputError, match=r"the limit is|less than or equal"):
        load_problem(model, parameters={size: value})


@pytest.mark.parametrize(("model", "first", "second"), PAIRS)
def test_every_product_of_two_sizes_is_limited(model, first, second):
    with within_megabytes(5), pytest.raises(InputError, match=r"the limit is|less than or equal"):
        load_problem(model, parameters={first: 6000, second: 4800})


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("multivariate-normal", {"mean": [0] * 6000}),
        ("hidden-markov", {"steps": 1e5, "means": range(20), "transitions": np.eye(20).tolist()}),
        ("scipy", {"distribution": "betabinom", "shapes": [1e10, 2, 3]}),
        ("scipy", {"distribution": "zipf", "shapes": [1.1]}),
    ],
)
def test_a_list_is_a_size_too(model, parameters):
    with pytest.raises(InputError, match="the limit is"):
        load_problem(model, parameters=parameters)


@pytest.mark.parametrize(("size", "rows"), [(1, 1e8), (10, 5e6)])
def test_rows_to_learn_from_are_limited(size, rows):
    with pytest.raises(InputError, match="the limit is"):
        load_problem("ising", task="learning", parameters={"size": size, "rows": rows})


def random_precision(size, seed):
    links = sparse.random_array((size, size), density=2 / size, rng=seed)
    return (sparse.diags_array((links + links.T).sum(0) + 1) - links - links.T).tocsr()


@pytest.mark.parametrize("seed", range(5))
def test_the_size_of_a_factor_is_known_before_it_is_made(seed):
    precision = random_precision(300, seed)
    entries = gaussians.markov_field("field", precision, None).factorise().upper.nnz
    assert entries > precision.nnz
    assert factor_exceeds(precision, entries - 1)
    assert not factor_exceeds(precision, entries)


def test_a_sparse_precision_whose_factor_fills_in_is_refused(monkeypatch):
    monkeypatch.setattr(gaussians, "MAX_MATRIX_ENTRIES", 10_000)
    with pytest.raises(InputError, match="Cholesky factor"):
        load_problem({"precision": random_precision(1000, 0)})


@pytest.mark.parametrize(
    ("model", "parameters", "method"),
    [
        ("ising", {"size": 50}, "gibbs"),
        ("gaussian-field", {"size": 50}, "gibbs"),
        ("gaussian-field", {"size": 50}, "metropolis-hastings"),
        ("probit", {"rows": 5000}, "gibbs"),
    ],
)
def test_more_chains_than_fit_are_declined(model, parameters, method):
    with pytest.raises(Declined, match="MiB for 60,000 chains"):
        harness.query(model, parameters=parameters, method=method, chains=60_000, samples=1e6)


def test_larger_blocks_than_fit_are_declined():
    with pytest.raises(Declined, match="block_size"):
        harness.query(
            "gaussian-field", parameters={"size": 300}, method="block-gibbs", block_size=256
        )


def test_a_large_query_has_the_same_answer_and_a_hard_limit_on_memory(monkeypatch):
    def ask(size, **options):
        field = {"parameters": {"size": size}, "method": "gibbs"}
        return harness.query("gaussian-field", samples=1e5, **field, **options).means

    module, unguarded = import_module("harness.api.query"), ask(3)
    monkeypatch.setattr(module, "MAX_UNGUARDED_QUANTITIES", 0)
    assert ask(3) == unguarded
    monkeypatch.setattr(module, "Limits", lambda: Limits.model_construct(memory=2**25))
    with pytest.raises(NoAnswer, match="memory limit of 32 MiB"):
        ask(50, chains=1000)
