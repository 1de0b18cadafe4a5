import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from harness.problems.continuous.fingerprint import fingerprint

SOURCE = """
import numpy as np
from scipy.stats import norm
DATA, NAMES = np.arange(2000.0), {"a", "b", "c"}
def helper(x):
    return x > 100
class Model:
    def density(self, x, scale=1):
        return norm.logpdf(x, DATA.sum(), scale) + helper(x) + len(NAMES)
model = Model()
"""


def hashed(source):
    scope = {"__name__": "users_file"}
    exec(source, scope)
    return fingerprint(scope["model"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("> 100", "> 200"),
        ("scale=1", "scale=2"),
        ("logpdf", "pdf"),
        ("model =", "DATA[999] = 0\nmodel ="),
    ],
)
def test_an_edit_to_code_or_data_changes_the_hash(old, new):
    assert hashed(SOURCE.replace(old, new)) != hashed(SOURCE)


def test_the_hash_is_the_same_in_another_process_and_at_other_lines():
    moved = "# A comment.\n" + SOURCE
    script = (
        "from harness.problems.continuous.fingerprint import fingerprint\n"
        f"scope = {{'__name__': 'users_file'}}; exec({moved!r}, scope)\n"
        "print(fingerprint(scope['model']))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == hashed(SOURCE)


def test_objects_without_a_dict_are_told_apart():
    @dataclass(slots=True)
    class Slotted:
        data: object

    objects = [range(3), range(4), Path("a"), Path("b"), Slotted(np.ones(9)), Slotted(np.zeros(9))]
    assert len(set(map(fingerprint, objects))) == len(objects)
