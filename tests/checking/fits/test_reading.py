import json

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from arviz_base import extract, from_dict
from scipy import stats
from typer.testing import CliRunner

import harness
from harness.checking.fits import verdict
from harness.cli.commands import app
from harness.problems.continuous.stored_fit import read_fit
from harness.problems.load import load_problem
from harness.truth.finding import Finding
from tests.fits import checked, normal_chains

SEEN, ERRORS, SITES = np.array([1.0, 5.0]), np.array([1.0, 2.0]), ["north", "south"]
VARIANCES = 1 / (1 / 9 + 1 / ERRORS**2)
MEANS = VARIANCES * SEEN / ERRORS**2


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"site": SITES}) as model:
        level = pm.Normal("level", 0, 3, dims="site")
        pm.Deterministic("gap", level[1] - level[0])
        pm.Normal("seen", level, pm.Data("error", ERRORS), observed=SEEN)
    return model


@pytest.fixture(scope="module")
def problem(model):
    return load_problem(model)


def exact_fit(prior_deviation=3.0, **changes):
    level = MEANS + np.sqrt(VARIANCES) * normal_chains(0, 4, 500, 2)
    logs = stats.norm.logpdf(level, 0, prior_deviation) + stats.norm.logpdf(SEEN, level, ERRORS)
    groups = {
        "posterior": {"level": level, "gap": level[..., 1] - level[..., 0]},
        "sample_stats": {"lp": logs.sum(axis=2)},
        "observed_data": {"seen": SEEN},
        "constant_data": {"error": ERRORS},
    }
    return from_dict(groups | changes, coords={"site": SITES}, dims={"level": ["site"]})


def test_every_layout_gives_the_same_draws(problem):
    fit = exact_fit()
    level = np.moveaxis(fit.posterior["level"].values, 2, 0)

    def levels(given):
        return read_fit(given).matched(problem.model).values[:2]

    alike = [
        fit,
        fit.posterior,
        fit.posterior.to_dataset()[["level"]],
        fit.isel(site=[1, 0]),
        fit.posterior.to_dataset().transpose("site", "draw", "chain"),
        {"level[south]": level[1], "level[0]": level[0]},
    ]
    assert all(np.array_equal(levels(given), level) for given in alike)
    assert np.array_equal(levels(fit.sel(chain=2)), level[:, 2:3])
    assert np.array_equal(levels(extract(fit)), level.reshape(2, 1, -1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observed_data": {"seen": SEEN + np.array([0, 1])}}, "other data.*seen.*6 for 5"),
        ({"observed_data": {"seen": np.ones(3)}}, "other data.*3 values"),
        ({"constant_data": {"error": 2 * ERRORS}}, "other data.*error in its constant_data"),
        ({"posterior": {"slope": np.ones((4, 500))}}, "another model.*slope"),
        ({"posterior": {"gap": np.ones((4, 500)), "z": np.ones((4, 500))}}, "another model.*z"),
        ({"posterior": {"gap": np.ones((4, 500, 3))}}, r"another model.*shape of gap is \(3,\)"),
        ({"posterior": {"gap": np.full((4, 500), np.nan)}}, "NaN or infinite 2,000 times"),
    ],
)
def test_a_fit_of_something_else_is_named_as_such(problem, changes, message):
    with pytest.raises(harness.InputError, match=message):
        read_fit(exact_fit(**changes)).matched(problem.model)


def test_the_stored_density_tells_another_prior_even_after_thinning(problem, monkeypatch):
    monkeypatch.setattr(verdict, "find_truth", lambda *_, **__: Finding(None, "none"))
    for deviation in (3.0, 2.5):
        fit = exact_fit(deviation)
        fit["posterior"] = fit.posterior.isel(draw=slice(1, None, 5))
        assert verdict.judge(problem, read_fit(fit), 1.0).other_density == (deviation != 3.0)


def test_our_own_draws_are_right():
    answer = harness.query("eight-schools", samples=40_000, method="hamiltonian", check=False)
    assert checked("eight-schools", answer.to_arviz()).passed


def test_bad_input_gets_a_clear_message(tmp_path):
    (tmp_path / "text.nc").write_text("mu,tau\n")
    faults = {
        "no file": tmp_path / "none.nc",
        "cannot be read": tmp_path / "text.nc",
        "is a list": [1.0],
        "no posterior group": from_dict({"prior": {"x": np.ones((1, 9))}}),
        "no draws": xr.Dataset({"x": ("row", [1.0])}),
        "must each have the shape": {"x": np.ones(9)},
    }
    for message, fit in faults.items():
        with pytest.raises(harness.InputError, match=message):
            harness.check("gaussian", fit)
    with pytest.raises(harness.InputError, match="continuous model"):
        harness.check("sprinkler", {"x": np.ones((1, 9))})


def saved(path, draws, **attributes):
    pytest.importorskip("h5netcdf")
    fit = from_dict({"posterior": {"x": draws}})
    fit.posterior.attrs |= attributes
    fit.to_netcdf(path)
    return str(path)


def test_the_command_s_exit_statuses(tmp_path):
    draws = normal_chains(0, 4, 1000)
    for status, each in {0: draws, 1: 0.7 * draws, 3: draws[:1, :20]}.items():
        words = ["check", "gaussian", saved(tmp_path / f"{status}.nc", each), "--json"]
        done = CliRunner().invoke(app, words)
        assert done.exit_code == status and json.loads(done.stdout)["truth"] == "closed form"


def test_stored_draws_are_a_row_whose_key_is_the_file_s_content(tmp_path):
    (config := tmp_path / "study.yaml").write_text(
        "problems: [gaussian, eight-schools]\nmethods: [{method: fit.nc, label: mine}]"
    )
    for shift in (0.0, 1.0):
        draws = shift + normal_chains(0, 4, 500)
        saved(tmp_path / "fit.nc", draws, sampling_time=12.5)
        results = harness.run(config, out=tmp_path / "out", jobs=1, progress=False)
        row, other = results.summary.to_dict("records")
        assert (row["replicates"], row["samples"], row["seconds"]) == (1, 2000, 12.5)
        means = results.quantities.query("state == 'mean' and problem == 'gaussian'")
        assert means["mean"].item() == pytest.approx(draws.mean())
        assert other["status"] == "skipped" and "another model" in other["reason"]
