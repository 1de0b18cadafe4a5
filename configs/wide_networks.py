"""Write two Bayesian networks of 2,000 variables that no junction tree can hold, with evidence.

python wide_networks.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np

from harness.problems.discrete.model import bayesian_network
from harness.problems.discrete.random_evidence import draw_evidence
from harness.problems.formats.writing import bif_text

SIZE, LAYER, PARENTS = 2000, 200, 3


def write(name: str, pools: list[range], concentration: float, folder: Path) -> None:
    """Each variable takes its parents from its pool. Every leaf is observed."""
    rng, names = np.random.default_rng(0), [f"v{variable}" for variable in range(SIZE)]
    parents = [rng.choice(pool, min(PARENTS, len(pool)), replace=False).tolist() for pool in pools]
    tables = [rng.dirichlet([concentration] * 2, 2 ** len(group)) for group in parents]
    model = bayesian_network(name, names, [["off", "on"]] * SIZE, parents, tables)
    seen = draw_evidence(model, {"leaves": "100%"}, seed=1)
    (folder / f"{name}.bif").write_text(bif_text(model))
    (folder / f"{name}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    (out := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    write("random", [range(variable) for variable in range(SIZE)], 1.0, out)
    starts = [variable - variable % LAYER for variable in range(SIZE)]
    write("layered", [range(max(start - LAYER, 0), start) for start in starts], 0.3, out)
