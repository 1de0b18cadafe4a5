import mmap
import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from harness.kernels.compiler import untimed
from harness.running.workers import Cancelled, LimitExceeded, Watch, WorkerDied, call_limited

MEBIBYTE = 2**20
ROOMY = {"seconds": 60, "memory": 1024 * MEBIBYTE}


def test_a_worker_is_kept_between_calls_and_survives_an_exception():
    first = call_limited(os.getpid, **ROOMY)
    with pytest.raises(ZeroDivisionError):
        call_limited(lambda: 1 / 0, **ROOMY)
    with pytest.raises(RuntimeError, match="SystemExit"):
        call_limited(sys.exit, 3, **ROOMY)
    assert call_limited(lambda: print("noise") or os.getpid(), **ROOMY) == first != os.getpid()


def test_code_that_never_yields_is_ended_at_its_limit():
    worker = call_limited(os.getpid, **ROOMY)
    with pytest.raises(LimitExceeded, match="time limit"):
        call_limited(lambda: sum(range(10**12)), seconds=0.2, memory=2**30)
    assert not psutil.pid_exists(worker)


def test_an_untimed_block_is_outside_the_limit():
    def prepare_slowly():
        with untimed():
            time.sleep(0.8)
        return "ready"

    assert call_limited(prepare_slowly, seconds=0.5, memory=2**30) == "ready"


def test_memory_that_is_touched_counts_and_address_space_does_not():
    def reserve():
        with mmap.mmap(-1, 1024 * MEBIBYTE) as space:
            time.sleep(0.1)
            return len(space)

    def hoard():
        held = b"x" * (300 * MEBIBYTE)
        time.sleep(30)
        return len(held)

    assert call_limited(reserve, seconds=60, memory=100 * MEBIBYTE) == 1024 * MEBIBYTE
    with pytest.raises(LimitExceeded, match="memory limit of 100 MiB"):
        call_limited(hoard, seconds=60, memory=100 * MEBIBYTE)


def test_a_dead_worker_is_reported_and_replaced():
    with pytest.raises(WorkerDied, match="exit status 7"):
        call_limited(os._exit, 7, **ROOMY)
    assert call_limited(abs, -2, **ROOMY) == 2


def test_another_thread_can_cancel_a_call():
    watch = Watch()
    threading.Timer(0.1, watch.cancelled.set).start()
    with pytest.raises(Cancelled):
        call_limited(time.sleep, 60, watch=watch, **ROOMY)


def test_a_script_needs_no_main_guard_and_its_busy_worker_dies_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, time\n"
        "from harness.running.workers import call_limited\n"
        "def busy():\n"
        "    print(os.getpid(), flush=True)\n"
        "    time.sleep(60)\n"
        "call_limited(busy, seconds=60, memory=2**30)\n"
    )
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE) as parent:
        assert int(parent.stderr.readline()) != parent.pid
        parent.kill()
        # The worker shares this pipe, so it closes only when the worker has gone too.
        assert parent.communicate(timeout=20)[1] == b""
