"""A study gives the same numbers however it is stopped, shared out or moved."""

import resource
import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import harness
from tests.experiment.studies import assert_same_numbers, config_with, saved, stored_count

TRIALS = 120
# Each trial adds a few pages to the store's log.
LOG_BYTES_OF_SOME_TRIALS = 200_000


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


def started(straight, out, **keywords):
    command = [sys.executable, "-m", "harness", "run", straight / "study.yaml", "--out", out]
    return subprocess.Popen([*command, "--jobs", "1"], stderr=subprocess.PIPE, **keywords)


def wait_for_some_trials(out):
    log, deadline = out / "study.sqlite-wal", time.monotonic() + 120
    while not log.exists() or log.stat().st_size < LOG_BYTES_OF_SOME_TRIALS:
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_a_study_killed_three_times_resumes_to_the_same_numbers(straight, tmp_path):
    counts = [0]
    for _ in range(3):
        with started(straight, tmp_path) as process:
            wait_for_some_trials(tmp_path)
            process.kill()
        counts.append(stored_count(tmp_path))
        assert counts[-2] < counts[-1] < TRIALS
    harness.run(straight / "study.yaml", out=tmp_path, jobs=1)
    assert_same_numbers(tmp_path, straight / "out")


def test_two_jobs_give_the_same_numbers(straight, tmp_path):
    harness.run(straight / "study.yaml", out=tmp_path, jobs=2)
    assert_same_numbers(tmp_path, straight / "out")


def test_ctrl_c_leaves_a_report_of_what_has_finished(straight, tmp_path):
    with started(straight, tmp_path) as process:
        wait_for_some_trials(tmp_path)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert b"resume" in errors
    assert b"Traceback" not in errors
    assert 0 < len(pd.read_csv(tmp_path / "trials.csv")) == stored_count(tmp_path) < TRIALS
    assert (tmp_path / "report.html").exists()


def test_a_store_that_cannot_grow_costs_only_the_trials_in_flight(straight, tmp_path):
    def cap_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (LOG_BYTES_OF_SOME_TRIALS,) * 2)

    with started(straight, tmp_path, preexec_fn=cap_files) as process:
        errors = process.communicate(timeout=120)[1]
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
    with (
        distributed.LocalCluster(n_workers=0, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, cwd=home) for _ in range(2)]

        def kill_one():
            wait_for_some_trials(tmp_path / "out")
            workers[0].kill()

        try:
            client.wait_for_workers(2, timeout=120)
            threading.Thread(target=kill_one, daemon=True).start()
            address = cluster.scheduler_address
            harness.run(straight / "study.yaml", out=tmp_path / "out", scheduler=address)
            assert [worker.poll() for worker in workers] == [-signal.SIGKILL, None]
            monkeypatch.setattr("harness.experiment.cluster.software", lambda **_: {"numpy": "0"})
            with pytest.raises(harness.InputError, match=r"other software.*numpy"):
                harness.run(straight / "study.yaml", out=tmp_path / "other", scheduler=address)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert_same_numbers(tmp_path / "out", straight / "out")
