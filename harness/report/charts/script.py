"""Vega's script, which the page carries so that it opens with no network."""

import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version

from harness.errors import HarnessError
from harness.kernels.compiler import cache_folder


@cache
def vega_script() -> str:
    """Bundling it takes a second and starts V8, so it is done once, apart."""
    path = cache_folder() / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return path.read_text("utf-8")
    code = (
        "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"
    )
    done = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[-300:]
        raise HarnessError(f"vl-convert-python could not give the script for the charts: {cause}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(done.stdout)
        draft.replace(path)
    return done.stdout.decode()
