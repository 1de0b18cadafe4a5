"""BIF readers posing as samplers, so that a study times them: each reads, then returns draws."""

import gzip
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.readwrite import BIFReader

from harness.problems.discrete.examples import bnlearn_path
from harness.problems.formats.bif import read_bif

_draws: dict[str, pd.DataFrame] = {}


def _few_draws(model: Any, samples: int, rng: np.random.Generator) -> pd.DataFrame:
    """Made once for each network, so that the median time is the reading's."""
    if model.name not in _draws:
        seed = int(rng.integers(2**32))
        _draws[model.name] = model.simulate(samples, seed=seed, show_progress=False)
    return _draws[model.name]


def ours(model: Any, evidence: Any, samples: int, rng: np.random.Generator) -> pd.DataFrame:
    read_bif(bnlearn_path(model.name))
    return _few_draws(model, samples, rng)


def pgmpy(model: Any, evidence: Any, samples: int, rng: np.random.Generator) -> pd.DataFrame:
    BIFReader(string=gzip.decompress(bnlearn_path(model.name).read_bytes()).decode()).get_model()
    return _few_draws(model, samples, rng)
