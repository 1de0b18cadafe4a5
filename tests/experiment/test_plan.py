import re
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.experiment.config.comparison import plan_comparison
from harness.experiment.storage.description import config_text
from harness.methods.registry import method_classes
from harness.problems.tasks import MARGINALS, Kind
from tests.experiment.studies import COIN, SPRINKLER, config_with, plan_of, saved

WEIGHTING = "likelihood-weighting"


def keys(plan):
    return [(row.name, row.label, str(row.budget), row.key) for row in plan.rows]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"replicats": 2}, "no key 'replicats'. Did you mean 'replicates'?"),
        ({"replicates": "0"}, "replicates: should be greater than or equal to 1"),
        ({"replicates": "2.5"}, "replicates: must be a whole number"),
        ({"replicates": "1e9"}, "1,000,000,000 trials"),
        ({"budget": {"samples": 10, "seconds": 1}}, "budget: give either samples or seconds"),
        ({"budget": {"samples": ["1e3", "1000"]}}, "budget.samples: lists the same value twice"),
        ({"budget": {"seconds": "nan"}}, "budget.seconds[0]"),
        ({"budget": "1000"}, "budget: must be a mapping"),
        ({"limits": {"memory": "2"}}, "Give a unit"),
        ({"methods": []}, "methods: is empty"),
        ({"methods": ["gibs"]}, "methods[0]: there is no method 'gibs'. Did you mean 'gibbs'?"),
        ({"methods": [{"method": "gibbs", "burnin": 3}]}, "Did you mean 'burn_in'?"),
        ({"methods": [{"method": "gibbs", "replicate": 3}]}, "the key 'replicates'?"),
        ({"methods": [{"method": "gibbs", "burn_in": {"grid": [1, "x"]}}]}, "burn_in='x'"),
        ({"methods": [{"method": "gibbs", "burn_in": {"grid": 1}}]}, "grid of burn_in"),
        ({"methods": [{"method": "gibbs", "problems": "sprinkle"}]}, "Did you mean 'sprinkler'?"),
        ({"methods": [{"label": "mine"}]}, "methods[0].method: is missing"),
        ({"methods": [WEIGHTING, WEIGHTING]}, "methods[1]: 'likelihood-weighting' is listed twice"),
        ({"methods": [{"method": m, "label": "x"} for m in ("gibbs", WEIGHTING)]}, "listed twice"),
        ({"problems": [{"model": "alarm", "evidence": {"HRPB": "LOW"}}]}, "Did you mean 'HRBP'?"),
        ({"problems": [{"model": "asia", "evidense": {}}]}, "the key 'evidence'?"),
        ({"problems": ["none/*.bif"]}, "problems[0]: no file matches"),
        ({"problems": ["${HARNESS_NO_SUCH}/*.uai"]}, "environment variable HARNESS_NO_SUCH"),
        ({"problems": [{"name": "a", "model": m} for m in ("asia", "cancer")]}, "named 'a'"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(changes, words, tmp_path):
    with pytest.raises(InputError, match=r"study\.yaml.*" + re.escape(words)):
        plan_of(saved(config_with(**changes), tmp_path / "study.yaml"))


def test_a_grid_of_a_billion_points_is_refused_without_being_built():
    axis = {"grid": list(range(1000))}
    grid = {"a": axis, "b": axis, "c": axis}
    with pytest.raises(InputError, match="1,000,000,000 rows"):
        plan_of(config_with(methods=[{"method": "gibbs", **grid}]))
    with pytest.raises(InputError, match="1,000,000,000 points"):
        plan_of(config_with(problems=[{"model": "ising", **grid}]))


def test_grids_and_lists_multiply_into_rows_with_keys_of_their_own():
    plan = plan_of(
        config_with(
            budget={"samples": ["1e2", "1e3"]},
            problems=[
                {"model": "alarm", "random_evidence": {"leaves": [2, 3]}},
                {"model": "ising", "size": 3, "coupling": {"grid": [0.5, 1.0]}},
                "asia",
                {"model": "asia", "evidence": {"xray": "yes"}},
            ],
            methods=[
                {"method": "gibbs", "burn_in": {"grid": ["0", "5e1"]}},
                {"method": WEIGHTING, "threads": [1, 2], "problems": "alarm*"},
            ],
        )
    )
    assert len({row.key for row in plan.rows}) == len(plan.rows) == (6 * 2 + 2 * 2) * 2
    assert [planned.name for planned in plan.problems][-2:] == ["asia", "asia #2"]
    assert [planned.label for planned in plan.methods] == [
        "gibbs(burn_in=0)",
        "gibbs(burn_in=50)",
        "likelihood-weighting(threads=1)",
        "likelihood-weighting(threads=2)",
    ]


def test_a_method_that_does_not_apply_is_skipped_with_its_reason():
    problems = [SPRINKLER, {"model": "asia", "task": "map"}]
    with_evidence, other_task = plan_of(config_with(problems=problems, methods=["ancestral"])).rows
    assert "evidence" in with_evidence.skip_reason
    assert "not a method for map on a network" in other_task.skip_reason


@pytest.mark.parametrize(
    "other",
    [
        {"model": "ising", "size": 3, "task": "learning", "rows": 10},
        {"model": "gaussian", "task": "map"},
        {"model": "nile"},
    ],
)
def test_a_users_sampler_is_skipped_on_the_tasks_that_it_cannot_do(other):
    def sampler(model, evidence, samples, rng):
        raise NotImplementedError

    served, unserved = plan_of(config_with(problems=[SPRINKLER, other], methods=[sampler])).rows
    assert served.skip_reason is None
    assert "is not a method for" in unserved.skip_reason


def test_the_saved_config_gives_the_same_trials_from_another_folder(tmp_path, monkeypatch):
    (models := tmp_path / "my [models]").mkdir()
    for name, weight in (("a", 2), ("b", 3)):
        (models / f"{name}.uai").write_text(COIN.format(weight))
    monkeypatch.setenv("MODELS", str(models))
    config = config_with(
        problems=[
            "${MODELS}/*.uai",
            {"name": "near", "model": "my [models]/a.uai", "evidence": {"0": "1"}},
            {"model": "alarm", "random_evidence": {"leaves": [2, 0.5]}},
            {"model": "spin-glass", "size": 3, "seed": [1, 2]},
            {"model": "spin-glass", "size": 3},
            {"model": "asia", "evidence": {"xray": {"yes": 0.8, "no": 0.1}}},
        ],
        methods=[
            *(method.name for method in method_classes(Kind.NETWORK, MARGINALS)),
            {"method": "gibbs", "burn_in": {"grid": [0, 5]}, "threads": 2, "problems": "near"},
        ],
    )
    plan = plan_of(saved(config, tmp_path / "study.yaml"))
    (out := tmp_path / "results" / "deep").mkdir(parents=True)
    (out / "config.yaml").write_text(text := config_text(plan, out))
    monkeypatch.delenv("MODELS")
    assert keys(plan_of(out / "config.yaml")) == keys(plan)
    assert str(tmp_path) not in text


def test_a_config_reads_the_same_as_windows_saves_it(tmp_path):
    text = "problems:\n  - model: Asia\n    evidence: {XRAY: Yes}\n    variables:\nmethods: gibbs\n"
    (tmp_path / "é.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    clean = {"problems": [{"model": "asia", "evidence": {"xray": "yes"}}], "methods": ["gibbs"]}
    assert keys(plan_of(tmp_path / "é.yaml")) == keys(plan_of(clean))


@pytest.mark.parametrize("name", ["quickstart", "weight-collapse"])
def test_shipped_configs_skip_nothing(name):
    plan = plan_of(Path(__file__).parents[2] / "configs" / f"{name}.yaml")
    assert plan.name == name
    assert not any(row.skip_reason for row in plan.rows)


@pytest.mark.parametrize(("steps", "seconds"), [(500, 0.2), (501, 2.0)])
def test_compare_gives_a_long_series_longer_runs(steps, seconds):
    entry = {"model": "stochastic-volatility", "steps": steps}
    plan = plan_comparison(entry, [], options={}, samples=None, seconds=None, seed=0)
    assert {row.budget.seconds for row in plan.rows} == {seconds}
