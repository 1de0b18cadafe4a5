"""The worked example, and the bnlearn repository's networks."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from harness.problems.discrete.dynamic import umbrella
from harness.problems.discrete.model import DiscreteModel, bayesian_network
from harness.problems.formats.bif import read_bif

BNLEARN_SIZES = {
    "asia": 8, "cancer": 5, "earthquake": 5, "sachs": 11, "survey": 6, "alarm": 37, "barley": 48,
    "child": 20, "insurance": 27, "mildew": 35, "water": 32, "hailfinder": 56, "hepar2": 70,
    "win95pts": 76, "andes": 223, "diabetes": 413, "link": 724, "munin1": 186, "pathfinder": 109,
    "pigs": 441, "munin": 1041, "munin2": 1003, "munin3": 1041, "munin4": 1038,
}  # fmt: skip


def sprinkler() -> DiscreteModel:
    """Bayesian network, 4 variables: rain or the sprinkler wets the grass."""
    return bayesian_network(
        "sprinkler",
        ["Cloudy", "Sprinkler", "Rain", "WetGrass"],
        [["true", "false"]] * 4,
        [[], [0], [0], [1, 2]],
        [
            [0.5, 0.5],
            [[0.1, 0.9], [0.5, 0.5]],
            [[0.8, 0.2], [0.2, 0.8]],
            [[0.99, 0.01], [0.9, 0.1], [0.9, 0.1], [0.0, 1.0]],
        ],
    )


def bnlearn_path(name: str) -> Path:
    """Find the file in pgmpy's package, without the seconds that importing pgmpy takes."""
    spec = find_spec("pgmpy")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / "utils" / "example_models" / f"{name}.bif.gz"


def _bnlearn_maker(name: str) -> Callable[[], DiscreteModel]:
    def make() -> DiscreteModel:
        return read_bif(bnlearn_path(name))

    make.__doc__ = f"Bayesian network from bnlearn, {BNLEARN_SIZES[name]:,} variables."
    return make


EXAMPLES = {"sprinkler": sprinkler, "umbrella": umbrella} | {
    name: _bnlearn_maker(name) for name in BNLEARN_SIZES
}
