"""Each lesson runs as a teacher would run it, and shows the point that it claims."""

import ast
import runpy
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy import stats
from statsmodels.datasets import nile
from typer.testing import CliRunner

import harness
import harness.lessons
from harness.cli.commands import app
from harness.cli.lessons import LESSONS
from harness.problems.discrete.generators import ising, spin_glass

SCRIPTS = Path(harness.lessons.__file__).parent
MANUAL = Path(__file__).parents[2] / "docs" / "lessons.md"


@pytest.fixture
def run(tmp_path):
    def names_left_by(name):
        with chdir(tmp_path):
            names = runpy.run_path(str(SCRIPTS / f"{name.replace('-', '_')}.py"))
        assert Image.open(tmp_path / f"{name}.png").width > 1000
        return names

    yield names_left_by
    plt.close("all")


def test_sprinkler_s_draws_have_the_textbook_s_weights_and_moves(run):
    names = run("sprinkler")
    draws, visits = names["draws"], names["visits"]
    sprinkles = np.where(draws.Cloudy == "true", 0.1, 0.5)
    assert_allclose(draws.weight, sprinkles * np.where(draws.Rain == "true", 0.99, 0.9), 1e-6)
    assert 0.099 in draws.weight.head(8).round(6).tolist()
    assert visits.loc[0, ["Cloudy", "Rain"]].tolist() == ["true", "false"]
    # The chance of `true` given the Markov blanket, when the other variable is true and is false.
    blankets = {
        ("Cloudy", "Rain"): (0.08 / 0.18, 0.02 / 0.42),
        ("Rain", "Cloudy"): (0.792 / 0.972, 0.198 / 0.918),
    }
    for (redrawn, other), chances in blankets.items():
        for state, chance in zip(("true", "false"), chances, strict=True):
            drawn = visits[redrawn][(visits.redrawn == redrawn) & (visits[other] == state)]
            assert stats.binomtest(sum(drawn == "true"), len(drawn), chance).pvalue > 1e-3
    counted = names["chain"].marginals.probability["Rain", "true"]
    assert visits.estimate.iloc[-1] == pytest.approx(counted, abs=2 / len(visits))  # its two ends
    assert names["exact"] == pytest.approx(0.0891 / 0.2781)
    assert [draws.estimate.iloc[-1], counted] == pytest.approx([0.320388] * 2, abs=0.06)


def test_weights_collapse_at_the_rate_that_their_moments_give(run):
    names = run("weight-collapse")
    table = names["table"]

    def mean_weight(days, power):
        law = np.full(2, 0.5)
        for day in range(days):
            seen = [0.9, 0.2] if names["case"][f"Umbrella[{day}]"] == "yes" else [0.1, 0.8]
            law = law * np.power(seen, power) @ [[0.7, 0.3], [0.3, 0.7]]
        return law.sum()

    for days in (1, 5):
        expected = names["samples"] * mean_weight(days, 1) ** 2 / mean_weight(days, 2)
        assert table.ESS[days] == pytest.approx(expected, rel=0.2)
    first, last = table.iloc[0], table.iloc[-1]
    assert first.reliable and first["largest error"] < 0.03
    assert not last.reliable and last["largest error"] > 0.2 and last.ESS < 20


def test_burn_in_removes_the_pull_of_a_bad_start(run):
    names = run("burn-in")
    exact = sum((1.2, 0.4, 2.3, 1.7, 0.9)) / (5 + 1 / 9)
    means = names["table"]["mean"]
    assert names["exact"] == pytest.approx(exact, abs=1e-6)
    assert_allclose(names["paths"].iloc[0], names["start"], atol=2)
    assert means[0] == pytest.approx(names["answer"].means["mu"])
    assert means[0] - exact > 0.4 and abs(means[names["burn_in"]] - exact) < 0.1


def test_rejection_accepts_what_lies_under_the_target(run):
    names = run("rejection")
    x, accepted = names["x"], names["accepted"]
    assert (accepted == (names["height"] < names["target"](x))).all()
    for bound, row in names["table"].iterrows():
        assert stats.binomtest(int(row.accepted), int(row.tried), 1 / bound).pvalue > 1e-3

    def cdf(x):
        return 0.3 * stats.norm.cdf(x, -2, 0.6) + 0.7 * stats.norm.cdf(x, 1.5, 0.9)

    assert stats.kstest(x[accepted], cdf).pvalue > 1e-3
    assert stats.kstest(x, names["proposal"].cdf).pvalue > 1e-3
    assert_allclose(names["answer"].draws.iloc[:, 0], x[accepted])


def test_only_the_filter_that_resamples_follows_kalman_s(run):
    names = run("resampling")
    mean, variance, means = 1000.0, 1e5, []
    for flow in nile.load_pandas().data.volume:
        gain = variance / (variance + 15099)
        mean, variance = mean + gain * (flow - mean), (1 - gain) * variance + 1469.1
        means.append(mean)
    assert_allclose(names["exact"], means)
    without, with_it = (row for _, row in names["table"].iterrows())
    assert without["resamplings"] == 0 and without["last ESS"] < 5 and without["RMS error"] > 40
    assert with_it["RMS error"] < 10
    ess = names["ess"]
    assert ess.index.tolist() == list(range(100))
    assert with_it["resamplings"] == (ess.iloc[:-1] < names["particles"] / 2).sum()


def test_propagation_is_biased_only_on_loops_and_sampling_overtakes_it(run):
    names = run("propagation")
    on_tree, on_weak, on_strong = names["propagation"].values()
    assert on_tree < 1e-6 < on_weak < 0.01 < 0.1 < on_strong
    _, weak, strong = names["gibbs"].values()
    assert weak[0] > on_weak > weak[-1] and strong[-1] < on_strong / 20
    # The lesson's errors are from `exact`, so hold that against a sum over a grid's rows.
    parameters = names["models"]["strongly coupled grid"][1]
    exact = harness.query("ising", parameters=parameters, method="exact")
    assert exact.log_evidence == pytest.approx(by_rows(ising(**parameters), 5, np.logaddexp))


def test_the_relaxation_bounds_the_optimum_and_is_tight_where_integral(run):
    names = run("relaxation")
    table = names["table"]
    assert (table.rounded <= table.optimum + 1e-9).all() and (table.gap > -1e-9).all()
    assert table.gap.iloc[0] > 10 and table.fractional.iloc[-1] == 0
    assert_allclose(table.gap[table.fractional == 0], 0, atol=1e-6)
    # A vertex of a binary pairwise model's relaxation is half-integral.
    assert set(np.round(names["grid"], 6).ravel()) == {0, 0.5, 1}
    size, field = names["size"], names["pictured"]
    model = spin_glass(size, field=field, seed=names["seed"])
    assert table.optimum[field] == pytest.approx(by_rows(model, size, np.maximum))


def by_rows(model, size, combine):
    """Sum or maximise over a grid of spins, keeping a table over the last `size` of them."""
    factors, table = model.factors, np.zeros(())
    held = []
    for spin in range(size**2):
        held, table = [*held, spin], np.stack([table, table], -1)
        for index in range(factors.factor_count):
            scope = factors.scope[factors.first_arc[index] : factors.first_arc[index + 1]]
            if scope.max() == spin:  # a spin pair's table is symmetric, so its order is free
                logs = factors.log_table[slice(*factors.first_entry[index : index + 2])]
                table = table + logs.reshape([2 if each in scope else 1 for each in held])
        if len(held) > size:
            held, table = held[1:], combine.reduce(table)
    return combine.reduce(table.ravel())


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_is_listed_documented_and_uses_only_the_public_interface(name):
    assert f"\n{name} " in "\n" + CliRunner().invoke(app, ["lesson"]).output
    assert f"harness lesson {name}\n" in MANUAL.read_text("utf-8")
    source = (SCRIPTS / f"{name.replace('-', '_')}.py").read_text("utf-8")
    for node in ast.walk(ast.parse(source)):
        assert not (isinstance(node, ast.ImportFrom) and node.module.startswith("harness"))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "harness":
            assert node.attr in harness.__all__


def test_the_command_hands_over_a_script_that_runs_and_never_replaces_an_edited_one(tmp_path):
    def lesson():
        result = CliRunner().invoke(app, ["lesson", "burn-in", "--out", str(tmp_path)])
        assert result.exit_code == 0 and "steps dropped" in result.output
        return sorted(path.name for path in tmp_path.glob("burn-in*"))

    assert lesson() == lesson() == ["burn-in.png", "burn-in.py"]
    mine = tmp_path / "burn-in.py"
    mine.write_text(edited := mine.read_text("utf-8").replace("15.0", "-40.0"), "utf-8")
    assert lesson() == ["burn-in-2.png", "burn-in-2.py", "burn-in.png", "burn-in.py"]
    assert mine.read_text("utf-8") == edited
    (tmp_path / "burn-in-2.png").unlink()
    with chdir(tmp_path):
        runpy.run_path("burn-in-2.py")
    assert (tmp_path / "burn-in-2.png").exists()
    plt.close("all")


def test_an_unknown_lesson_is_refused_with_the_nearest():
    assert "Did you mean 'burn-in'?" in str(CliRunner().invoke(app, ["lesson", "burnin"]).exception)
