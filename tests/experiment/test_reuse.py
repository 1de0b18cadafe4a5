"""An edit to users' code or data gives the new answer, and no edit gives the stored one."""

import os
import subprocess
import sys

import numpy as np
import pytest

import harness
from harness.experiment.storage import shared_truths
from harness.kernels.compiler import trim
from harness.truth.finding import Finding
from tests.experiment.studies import assert_same_numbers, config_with, saved

NORMAL = """
def log_density(x):
    return -0.5 * (x[:, 0] - centre()) ** 2
model = {"log_density": log_density, "start": [0.0]}
"""
# Each has the mean CENTRE. A name with no suffix is an environment variable.
MODELS = {
    "spline": {
        "model.py": "from scipy.interpolate import CubicSpline\n"
        "spline = CubicSpline([0, 1, 2], [CENTRE] * 3)\n"
        "centre = lambda: spline(0.5)" + NORMAL
    },
    "class": {
        "model.py": """
class Model:
    __slots__ = ("centre", "start")
    def __init__(self):
        self.centre, self.start = CENTRE, [0.0]
    def log_density(self, x):
        return -0.5 * (x[:, 0] - self.centre) ** 2
model = Model()
"""
    },
    "index": {
        "model.py": "import pandas as pd\n"
        "series = pd.Series([0.0], index=[CENTRE])\n"
        "centre = lambda: series.index[0]" + NORMAL
    },
    "cached data file": {
        "model.py": "import functools, pathlib\n"
        "@functools.cache\n"
        "def centre():\n"
        "    return float(pathlib.Path(__file__).with_name('data.txt').read_text())" + NORMAL,
        "data.txt": "CENTRE",
    },
    "late import": {
        "model.py": "def centre():\n    import helper\n    return helper.VALUE" + NORMAL,
        "helper.py": "VALUE = CENTRE",
    },
    "environment": {
        "model.py": "import os\ncentre = lambda: float(os.environ['MY_SETTING'])" + NORMAL,
        "MY_SETTING": "CENTRE",
    },
}
SAMPLER = """
import pandas as pd

def sampler(model, evidence, samples, rng):
    states = rng.choice(["true", "false"], samples, p=[share(samples), 1 - share(samples)])
    return pd.DataFrame({"Cloudy": states, "Rain": states})
"""
# Each draws `true` with the probability SHARE. The probe's 200 samples see none of these edits.
SAMPLERS = {
    "own file": {"code/mine.py": "share = lambda n: 0.5 if n < 400 else SHARE" + SAMPLER},
    "helper elsewhere": {
        "code/mine.py": "import sys, os\n"
        "sys.path.append(os.path.join(os.path.dirname(__file__), '..', 'far'))\n"
        "from tool import share" + SAMPLER,
        "far/tool.py": "share = lambda n: 0.5 if n < 400 else SHARE",
    },
    "library on the path": {
        "code/mine.py": "from kit.inner import share" + SAMPLER,
        "path/kit/__init__.py": "",
        "path/kit/inner.py": "share = lambda n: 0.5 if n < 400 else SHARE",
    },
    "file that only a trial opens": {
        "code/mine.py": "share = lambda n: 0.5 if n < 400 else float(open('p.txt').read())"
        + SAMPLER,
        "p.txt": "SHARE",
    },
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files, word, value):
        for name, text in files.items():
            if "." not in name:
                monkeypatch.setenv(name, text.replace(word, str(value)))
                continue
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace(word, str(value)))
            os.utime(path, (1e9, 1e9))  # as for two edits within one second

    return write


def first_quantity(results):
    return results.quantities.iloc[0]


@pytest.mark.parametrize("files", MODELS.values(), ids=MODELS)
def test_an_edited_model_has_a_new_truth_and_new_trials(files, write, run):
    config = config_with(problems=["model.py:model"], methods=["importance"], replicates=2)
    for centre in (1.0, 4.0):
        write(files, "CENTRE", centre)
        mean = first_quantity(run(config)[0])
        assert mean["truth"] == pytest.approx(centre, abs=1e-4)
        assert mean["mean"] == pytest.approx(centre, abs=0.3)
    assert run(config)[1] == 0


def test_an_edit_that_shows_only_where_the_mass_lies_is_seen(write, run):
    model = """
import os
import numpy as np
def log_density(x):
    tilt = float(os.environ["MY_SETTING"]) * (np.abs(x[:, 0] - 40) < 0.08) * (x[:, 0] - 40)
    return -0.5 * ((x[:, 0] - 40) / 0.01) ** 2 + tilt
model = {"log_density": log_density, "start": [39.0]}
"""
    config = config_with(problems=["model.py:model"], methods=["importance"], replicates=2)
    for tilt in (0, 100):
        write({"model.py": model, "MY_SETTING": "TILT"}, "TILT", tilt)
        mean = first_quantity(run(config)[0])
        assert mean["truth"] == pytest.approx(40 + tilt * 0.01**2, abs=1e-4)
        assert mean["mean"] == pytest.approx(mean["truth"], abs=0.003)


@pytest.mark.parametrize("files", SAMPLERS.values(), ids=SAMPLERS)
def test_an_edited_sampler_is_run_again(files, write, run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "path")
    config = config_with(methods=["code/mine.py:sampler"], replicates=2)
    for share in (0.1, 0.9):
        write(files, "SHARE", share)
        assert first_quantity(run(config)[0])["mean"] == pytest.approx(share, abs=0.05)
    assert run(config)[1] == 0


def test_a_package_that_is_installed_again_with_the_same_version_is_seen(
    write, run, tmp_path, monkeypatch
):
    files = {
        "mine.py": "share = lambda _: 0.5" + SAMPLER,
        "path/kit-1.dist-info/METADATA": "Name: kit\nVersion: 1\n",
        "path/kit-1.dist-info/direct_url.json": "{}",
        "path/kit-1.dist-info/RECORD": "kit.py,sha256=HASH,1",
    }
    monkeypatch.syspath_prepend(tmp_path / "path")
    config = config_with(methods=["mine.py:sampler"], replicates=1)
    for file_hash, trials in (("old", 1), ("old", 0), ("new", 1)):
        write(files, "HASH", file_hash)
        assert run(config)[1] == trials


def test_a_comment_changes_no_number(write, run, tmp_path):
    model = "centre = lambda: 1.0" + NORMAL
    step = "def walk(log_density, start, samples, rng):\n    return rng.normal(1, 1, samples)"
    config = config_with(problems=["model.py:model"], methods=["mine.py:walk", "importance"])
    for out in ("before", "after"):
        write({"model.py": f"# OUT\n{model}", "mine.py": f"# OUT\n{step}"}, "OUT", out)
        run(config, out=out)
    assert_same_numbers(tmp_path / "before", tmp_path / "after")
    assert "2 rows are exactly those of" in harness.write_report("before", "after").read_text()


def test_functions_that_differ_only_past_the_probe_do_not_share_trials(run):
    def made(late_share):
        scope = {"share": lambda samples: 0.5 if samples < 400 else late_share}
        exec(SAMPLER, scope)
        return {"method": scope["sampler"], "label": str(late_share)}

    results, _ = run(config_with(methods=[made(0.1), made(0.9)], replicates=2))
    means = results.quantities.groupby("method")["mean"].first()
    assert means.tolist() == pytest.approx([0.1, 0.9], abs=0.05)


SCRIPT = """
import functools, sys
import harness, numpy as np, pymc as pm
from scipy import stats

class Sampler:
    names = {"a", "b", "c"}
    def __call__(self, log_density, start, samples, rng):
        return stats.norm(centre(), 0.5**0.5).rvs(samples, random_state=np.random.default_rng())

@functools.cache
def centre():
    return 1.0

with pm.Model() as model:
    pm.Normal("y", pm.Normal("x"), observed=2.0)
config = {"name": "s", "replicates": 2, "problems": [model], "methods": [Sampler()]}
print(harness.run(config, jobs=1).quantities["mean"][0])
"""


def test_a_script_s_own_objects_resume_in_another_process(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    first, second = (
        subprocess.run(
            [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert float(first.stdout) == pytest.approx(1, abs=0.03)
    assert "2 of 2 trials are already stored" in second.stderr


def test_fresh_seeks_the_truth_again(run, monkeypatch):
    run(config_with())
    sought = []
    monkeypatch.setattr(
        "harness.experiment.execution.truths.find_truth",
        lambda problem, **_: sought.append(problem) or Finding(None),
    )
    run(config_with(), out="elsewhere")
    assert not sought
    run(config_with(), fresh=True)
    assert len(sought) == 1


def test_only_the_catalog_s_truths_are_shared(write, run, tmp_path, monkeypatch):
    monkeypatch.setattr(shared_truths, "cache_folder", lambda: tmp_path / "cache")
    (shared := tmp_path / "cache" / "truths").mkdir(parents=True)
    (shared / "old.pickle").write_bytes(b"a user's model")
    write(MODELS["spline"], "CENTRE", 1.0)
    own = ["model.py:model", {"model": "multivariate-normal", "mean": [1234.5, 0.0]}]
    run(config_with(problems=[*own, "gaussian"], methods=["importance"], replicates=1))
    assert [file.suffix for file in shared.iterdir()] == [".truth"]
    known = shared_truths.load(next(shared.iterdir()).stem)
    assert np.allclose(known.truth.values[:2], [0, 1])


def test_a_damaged_shared_truth_is_found_again(run, tmp_path, monkeypatch):
    monkeypatch.setattr(shared_truths, "cache_folder", lambda: tmp_path)
    run(config_with())
    (kept,) = (tmp_path / "truths").iterdir()
    kept.write_bytes(kept.read_bytes()[:40])
    run(config_with(), out="again")
    assert_same_numbers(tmp_path / "out", tmp_path / "again")


def test_a_cache_keeps_what_was_used_last_within_its_size(tmp_path):
    for age in range(5):
        (tmp_path / f"{age}.truth").write_bytes(bytes(100))
        os.utime(tmp_path / f"{age}.truth", (1e9 - age, 1e9 - age))
    trim(tmp_path, 250)
    assert sorted(file.stem for file in tmp_path.iterdir()) == ["0", "1"]


def test_a_project_moved_with_its_results_resumes(write, run, tmp_path):
    write({f"old/{name}": text for name, text in MODELS["late import"].items()}, "CENTRE", 1.0)
    config = config_with(problems=["model.py:model"], methods=["importance"], replicates=2)
    run(saved(config, tmp_path / "old" / "study.yaml"), out="old/out")
    (tmp_path / "old").rename(tmp_path / "new")
    assert run(tmp_path / "new" / "study.yaml", out="new/out")[1] == 0
