"""Files, modules, plugins and subclasses, through every way in."""

import inspect
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml

import harness
from harness.cli.listing import listing
from harness.errors import InputError
from harness.experiment.config import comparison
from harness.experiment.execution.trials import pickled
from harness.methods.registry import method_class
from harness.methods.users.calls import UserFault
from harness.methods.users.function import user_method
from harness.problems.load import load_problem
from harness.problems.tasks import MARGINALS, Kind
from harness.problems.user_code.recipe import SCRATCH_VARIABLE
from tests.experiment.studies import SPRINKLER, config_with, saved
from tests.methods.users.packages import install
from tests.methods.users.solvers import WET
from tests.support import answer

METHODS = '''
from __future__ import annotations

import enum

import numpy as np

import harness


class Sign(enum.Enum):
    PLUS, MINUS = "plus", "minus"


def noisy(model, evidence, samples, rng, *, scale: float = 1, sign=Sign.PLUS, rates=(1,), cap=None):
    """A noisy constant."""
    from .constants import offset

    return {"log_evidence": offset(samples) + scale * rng.random() * (sign is Sign.PLUS)}


class Noisy(harness.Method):
    name, guarantee = "noisy-class", "approximate"
    scale: float = 1.0
    sign: Sign = Sign.PLUS

    def start(self, problem, budget, seed):
        rng, options = np.random.default_rng(seed), dict(self)
        found = noisy(None, None, budget.samples, rng, **options)
        return harness.SingleCall(lambda: harness.estimate_of(problem, found))
'''
# The probe's 200 samples do not show this number, so only the file's content does.
CONSTANTS = "def offset(samples):\n    return {} * (samples != 200)\n"


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "project" / "noise").mkdir(parents=True)
    (folder / "__init__.py").touch()
    (folder / "methods.py").write_text(METHODS)
    (folder / "constants.py").write_text(CONSTANTS.format(-3))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def plugins(package, tmp_path, monkeypatch):
    places = {"noisy": "noise.methods:noisy", "noisy-class": "noise.methods:Noisy"}
    install(tmp_path / "site", "noise", places)
    for folder in (tmp_path / "site", package.parent):
        monkeypatch.syspath_prepend(folder)


@pytest.mark.parametrize("name", ["noisy", "Noisy"])
def test_the_saved_config_reruns_a_module_from_the_configs_folder(name, package):
    entry = {"method": f"noise.methods:{name}", "scale": {"grid": [1, "2e0"]}}
    config = saved(config_with(methods=[entry]), package.parent / "study.yaml")
    first = harness.run(config, out="first", jobs=1)
    assert list(first.summary.method) == [f"noise.methods:{name}(scale={s})" for s in (1.0, 2.0)]
    assert first.trials.log_evidence.between(-3, -1).all()
    assert first.trials.log_evidence.is_unique
    written = yaml.safe_load((first.folder / "config.yaml").read_text())["methods"][1]
    assert (written["scale"], written["sign"]) == (2.0, "plus")
    second = harness.run(first.folder / "config.yaml", out="second", jobs=1)
    assert list(second.trials.log_evidence) == list(first.trials.log_evidence)


@pytest.mark.parametrize("name", ["noisy", "noisy-class"])
def test_an_edit_to_an_editable_plugin_is_seen(name, plugins, package):
    def found():
        config = config_with(replicates=1, methods=[{"method": name, "sign": "minus"}])
        trials = harness.run(config, jobs=1).trials
        return trials.log_evidence.item(), trials.seconds.item()

    first, again = found(), found()
    assert first == again and first[0] == -3
    (package / "constants.py").write_text(CONSTANTS.format(-4))
    assert found()[0] == -4


def test_the_probe_sees_a_change_in_any_field(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "def solver(model, evidence, samples, rng):\n"
        "    return {'log_evidence': -1.0, 'upper_bound': float(os.environ['BOUND'])}\n"
    )
    config = config_with(replicates=1, methods=[f"{tmp_path}/mine.py:solver"])
    for bound in (1, 2):
        monkeypatch.setenv("BOUND", str(bound))
        assert harness.run(config, out=tmp_path / "out", jobs=1).summary.upper_bound.item() == bound


def test_faulty_plugins_are_named_and_break_nothing_else(plugins, package, tmp_path, capsys):
    (package / "broken.py").write_text("import numpy\nimport absent_library\n")
    faulty = {"broken": "noise.broken:f", "gibbs": "noise.methods:noisy", "lost": "noise:lost"}
    install(tmp_path / "site", "faulty", faulty)
    assert "A noisy constant. (not built in)" in listing("methods")
    applicable = list(comparison._applicable(load_problem("sprinkler"), with_peers=False))
    assert {"noisy", "noisy-class"} <= {*applicable} and applicable.count("gibbs") == 1
    warnings = capsys.readouterr().err
    assert "'gibbs' of the package faulty has the name of a built-in method" in warnings
    assert "noise defines no 'lost'" in warnings
    with pytest.raises(InputError, match=r"'broken' .*broken.py, line 2: ModuleNotFound"):
        harness.query("sprinkler", method="broken")
    with pytest.raises(InputError, match="Did you mean 'noisy'"):
        harness.query("sprinkler", method="noisey")
    assert harness.query("sprinkler", method="gibbs", samples=1000).marginals is not None


def test_compare_gives_an_option_to_the_methods_that_have_it(plugins):
    asked = {"methods": ["noisy", "ancestral"], "samples": 10, "jobs": 1}
    results = harness.compare("sprinkler", scale={"grid": [1, 2]}, **asked)
    assert list(results.summary.method) == ["noisy(scale=1.0)", "noisy(scale=2.0)", "ancestral"]
    with pytest.raises(InputError, match="Did you mean 'scale'"):
        harness.compare("sprinkler", options={"scales": 2}, **asked)
    assert "scale=1.0 sign=plus rates=[1] cap=null" in listing("noise.methods:noisy")


@pytest.mark.parametrize("name", ["noisy", "Noisy"])
def test_a_module_travels_to_a_machine_that_lacks_it(name, package, tmp_path, monkeypatch):
    method = user_method(f"noise.methods:{name}", package.parent, {"sign": "minus"})
    assert answer(method, load_problem("sprinkler"), samples=1).log_evidence == -3
    sent = pickled(method)
    shutil.rmtree(package.parent)
    monkeypatch.setenv(SCRATCH_VARIABLE, str(tmp_path / "scratch"))
    assert answer(pickle.loads(sent), load_problem("sprinkler"), samples=1).log_evidence == -3


def test_a_built_in_name_looks_for_no_entry_point(monkeypatch):
    monkeypatch.setattr("harness.methods.plugins.entry_points", None)
    assert harness.query("sprinkler").exact


def test_the_names_of_the_contract_are_exported_lazily():
    script = "import sys, harness; assert 'numpy' not in sys.modules; from harness import *"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["gibbs", "likelihood-weighting"])
def test_a_built_in_method_works_unchanged_from_a_users_file(name, tmp_path):
    ours = method_class(name, Kind.NETWORK, MARGINALS)
    (tmp_path / "moved.py").write_text(inspect.getsource(inspect.getmodule(ours)))
    built_in, moved = (
        harness.query("sprinkler", WET, method=method, samples=2000).to_dict()
        for method in (name, f"{tmp_path}/moved.py:{ours.__name__}")
    )
    assert moved | {"method": name, "seconds": built_in["seconds"]} == built_in


def giving(estimate):
    class Giving(harness.Method):
        name, guarantee, tasks = "giving", harness.Guarantee.APPROXIMATE, ("marginals", "map")
        shift: float = 0.0

        def start(self, problem, budget, seed):
            found = estimate or harness.Estimate(log_evidence=self.shift)
            return harness.SingleCall(lambda: found)

    return Giving


def test_a_class_or_an_instance_can_be_given_from_python():
    own = giving(None)
    assert harness.query("sprinkler", method=own, shift=2).log_evidence == 2
    assert harness.query("sprinkler", method=own(shift=3)).log_evidence == 3
    assert str(user_method(own(shift=3), options={"shift": "4"})) == "giving(shift=4.0)"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"values": [0.5, 0.5]}, r"`values` must be numbers of shape \(4,\)"),
        ({"values": [0.5, 0.5, 1, 1]}, "'Rain' sum to 2"),
        ({"values": [0.5] * 4, "standard_errors": [-1] * 4}, "negative"),
        ({"log_evidence": np.nan}, "`log_evidence` must be a number"),
        ({"log_evidence": 0, "trace": harness.Trace(np.zeros((5, 2)), np.arange(2))}, "`trace`"),
    ],
)
def test_a_subclasss_estimate_is_validated(fields, words):
    method = user_method(giving(harness.Estimate(**fields)))
    with pytest.raises(UserFault, match=f"giving returned a faulty answer: .*{words}"):
        answer(method, load_problem("sprinkler", evidence=WET), samples=1)


def test_a_subclasss_map_is_valued_by_the_harness():
    problem = load_problem("sprinkler", evidence=WET, task="map")
    boast = giving(harness.Estimate(assignment=[0, 0], map_log_value=0.0))
    found = answer(user_method(boast), problem, samples=1)
    assert found.map_log_value == pytest.approx(np.log(0.5 * 0.1 * 0.8 * 0.99))
    with pytest.raises(UserFault, match="`assignment` must number a state"):
        answer(user_method(giving(harness.Estimate(assignment=[0, 2]))), problem, samples=1)


def test_an_unfinished_subclass_is_refused():
    class Bare(harness.Method):
        name = "bare"

    with pytest.raises(InputError, match="bare must define `guarantee` and `start`"):
        user_method(Bare)


def test_a_subclass_can_learn(tmp_path):
    class Zeros(harness.Method):
        name, guarantee = "zeros", harness.Guarantee.APPROXIMATE
        kinds, tasks = (harness.Kind.DATA,), ("learning",)

        def start(self, problem, budget, seed):
            assert problem.columns.shape == (4, 50)
            return harness.SingleCall(
                lambda: harness.Estimate(values=[0] * len(problem.quantities))
            )

    problems = [{"model": "ising", "size": 2, "task": "learning", "rows": 50}, SPRINKLER]
    results = harness.run(config_with(problems=problems, methods=[Zeros]), out=tmp_path, jobs=1)
    assert list(results.summary.status) == ["ok", "skipped"]
    assert results.summary.rmse[0] == pytest.approx(np.sqrt((results.quantities.truth**2).mean()))


def test_a_class_in_a_script_has_the_same_key_in_each_process_until_it_is_edited():
    script = """
import harness
from harness.methods.users.function import user_method
class Mine(harness.Method):
    name, guarantee = "mine", "exact"
    levels: int = 4
    def start(self, problem, budget, seed):
        return {}
print(user_method(Mine).sources[0].digest)
"""
    first, again, edited = (
        subprocess.check_output([sys.executable, "-c", script.format(body)]) for body in (1, 1, 2)
    )
    assert first == again != edited
