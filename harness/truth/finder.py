"""The truth for any problem, found once and then kept on disk."""

import pickle
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile

import cloudpickle

from harness.kernels.compiler import cache_folder
from harness.problems.digest import digest_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.published import read_published
from harness.problems.problem import Job, Problem
from harness.running.workers import call_limited
from harness.truth.finding import Finding, LimitedCall

SOLVERS = {
    Job.MARGINALS: "discrete",
    Job.MAP: "discrete",
    Job.CONTINUOUS: "continuous",
    Job.MODE: "continuous",
    Job.SEQUENTIAL: "sequential",
    Job.LEARNING: "learning",
}
LIBRARIES = ("numba", "numpy", "pgmpy", "pymc", "scipy")
DEFAULT_SECONDS = 60.0
DEFAULT_MEMORY = 2 * 2**30


def find_truth(
    problem: Problem,
    *,
    seconds: float = DEFAULT_SECONDS,
    memory: int = DEFAULT_MEMORY,
    call: LimitedCall = call_limited,
) -> Finding:
    """Return the truth, or the reason why there is none. The limits hold for each route to it.

    Raises ImpossibleEvidence on a proof of that, and TruthsDisagree when two routes differ.
    """
    solver = import_module(f"harness.truth.{SOLVERS[problem.job]}")
    # The name is in the key because a solver may hand back a changed problem, name and all.
    question = problem.digest, problem.name, _published_digest(problem)
    key = digest_of(question, float(seconds), int(memory), _software_digest())
    path = cache_folder() / "truths" / f"{key}.pickle"
    if (finding := _load(path, problem)) is None:
        finding = solver.solve(problem, seconds=seconds, memory=memory, call=call)
        if finding.truth is not None:
            _store(path, finding, problem)
    return finding


def _published_digest(problem: Problem) -> str | None:
    if not isinstance(problem, DiscreteProblem) or problem.job is not Job.MARGINALS:
        return None
    published = read_published(problem)
    return digest_of(*map(Path.read_bytes, published.files)) if published else None


@cache
def _software_digest() -> str:
    """Hash the harness's own source too: a version number does not follow a checkout's edits."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest_of([version(name) for name in LIBRARIES], *map(Path.read_bytes, sources))


def _load(path: Path, problem: Problem) -> Finding | None:
    try:
        changed, truth = pickle.loads(path.read_bytes())
    except (OSError, EOFError, ValueError, pickle.UnpicklingError):
        return None
    return Finding(changed or problem, truth)


def _store(path: Path, finding: Finding, posed: Problem) -> None:
    """A reader sees a whole file or none. Without a writable cache the truth is found again."""
    changed = None if finding.problem is posed else finding.problem
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as file:
            cloudpickle.dump((changed, finding.truth), file)
        Path(file.name).replace(path)
