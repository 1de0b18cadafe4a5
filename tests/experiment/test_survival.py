"""A study gives the same numbers however it is stopped, shared out or moved."""

import resource
import signal
import subprocess
import sys
from itertools import count

import pandas as pd
import pytest

import harness
from harness.experiment.storage.store import Store
from tests.clock import BACKSTOP_SECONDS
from tests.experiment.studies import assert_same_numbers, config_with, saved, stored_count

TRIALS, SOME_TRIALS = 120, 25
# Each trial adds a few pages to the store's log.
LOG_BYTES_OF_SOME_TRIALS = 200_000
# The command, with one trial that stays in flight until the study is stopped.
HELD_COMMAND = f"""
import itertools, signal
from harness.cli import main
from harness.experiment.execution import schedule

def held(order, watch, carry_out=schedule.carry_out, begun=itertools.count()):
    if next(begun) == {SOME_TRIALS}:
        print(flush=True)
        watch.cancelled.wait({BACKSTOP_SECONDS})
    return carry_out(order, watch)

schedule.carry_out = held
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
main()
"""


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("straight")
    config = config_with(
        methods=["likelihood-weighting", {"method": "gibbs", "budget": {"samples": 2e3}}],
        budget={"samples": 3e5},
        replicates=TRIALS // 2,
    )
    harness.run(saved(config, folder / "study.yaml"), out=folder / "out", jobs=1)
    return folder


def started(straight, out, program=("-c", HELD_COMMAND), **keywords):
    command = [sys.executable, *program, "run", straight / "study.yaml", "--out", out]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*command, "--jobs", "1"], **pipes, **keywords)


def test_a_study_killed_three_times_resumes_to_the_same_numbers(straight, tmp_path):
    for kills in (1, 2, 3):
        with started(straight, tmp_path) as process:
            process.stdout.readline()
            process.kill()
        assert stored_count(tmp_path) == kills * SOME_TRIALS
    harness.run(straight / "study.yaml", out=tmp_path, jobs=1)
    assert_same_numbers(tmp_path, straight / "out")


def test_two_jobs_give_the_same_numbers(straight, tmp_path):
    harness.run(straight / "study.yaml", out=tmp_path, jobs=2)
    assert_same_numbers(tmp_path, straight / "out")


def test_ctrl_c_leaves_a_report_of_what_has_finished(straight, tmp_path):
    with started(straight, tmp_path) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=BACKSTOP_SECONDS)[1]
    assert process.returncode == 130
    assert b"resume" in errors
    assert b"Traceback" not in errors
    assert len(pd.read_csv(tmp_path / "trials.csv")) == stored_count(tmp_path) == SOME_TRIALS
    assert (tmp_path / "report.html").exists()


def test_a_store_that_cannot_grow_costs_only_the_trials_in_flight(straight, tmp_path):
    def cap_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (LOG_BYTES_OF_SOME_TRIALS,) * 2)

    with started(straight, tmp_path, ("-m", "harness"), preexec_fn=cap_files) as process:
        errors = process.communicate(timeout=BACKSTOP_SECONDS)[1]
    assert process.returncode == 1
    assert b"Is the disk full?" in errors
    assert 0 < stored_count(tmp_path) < TRIALS
    harness.run(straight / "study.yaml", out=tmp_path, jobs=1)
    assert_same_numbers(tmp_path, straight / "out")


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_numbers(straight, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    (home := tmp_path / "workers").mkdir()
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    monkeypatch.setattr("harness.experiment.execution.cluster.CONNECT_SECONDS", BACKSTOP_SECONDS)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", f"{BACKSTOP_SECONDS}s")
    with (
        pytest.importorskip("dask").config.set(
            {"distributed.comm.timeouts.connect": f"{BACKSTOP_SECONDS}s"}
        ),
        distributed.LocalCluster(n_workers=0, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, cwd=home) for _ in range(2)]

        add, added = Store.add_all, count()

        def add_and_kill_one(*arguments, **keywords):
            add(*arguments, **keywords)
            if next(added) == SOME_TRIALS:
                workers[0].kill()
                workers[0].wait()

        try:
            client.wait_for_workers(2, timeout=BACKSTOP_SECONDS)
            monkeypatch.setattr(Store, "add_all", add_and_kill_one)
            address = cluster.scheduler_address
            harness.run(straight / "study.yaml", out=tmp_path / "out", scheduler=address)
            assert [worker.poll() for worker in workers] == [-signal.SIGKILL, None]
            monkeypatch.setattr(
                "harness.experiment.execution.cluster.software", lambda **_: {"numpy": "0"}
            )
            with pytest.raises(harness.InputError, match=r"other software.*numpy"):
                harness.run(straight / "study.yaml", out=tmp_path / "other", scheduler=address)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert_same_numbers(tmp_path / "out", straight / "out")
