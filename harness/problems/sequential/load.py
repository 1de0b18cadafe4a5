"""Where sequential problems come from: the catalog, and users' own functions."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.problems.continuous.expectations import Expectations
from harness.problems.continuous.summaries import asked_among
from harness.problems.continuous.users_code import member
from harness.problems.sequential import linear, local_level, nonlinear
from harness.problems.sequential.model import StateSpaceModel
from harness.problems.sequential.problem import SequentialProblem, over_steps
from harness.problems.sequential.users_model import REQUIRED, UserModel
from harness.problems.tasks import MARGINALS, Task

CATALOG: Mapping[str, Callable[..., StateSpaceModel]] = {
    "nile": linear.nile,
    "linear-gaussian": linear.linear_gaussian,
    "local-level": local_level.local_level,
    "hidden-markov": linear.hidden_markov,
    "stochastic-volatility": nonlinear.stochastic_volatility,
    "growth": nonlinear.growth,
}


def adopt(given: Any, name: str) -> StateSpaceModel | None:
    """Return a user's object or mapping as a model, or None if it has none of the functions."""
    if isinstance(given, StateSpaceModel):
        return given
    return UserModel(name, given) if any(member(given, key) for key in REQUIRED) else None


def pose(
    model: StateSpaceModel,
    evidence: Mapping[Any, Any] | None = None,
    *,
    task: Task = MARGINALS,
    variables: Iterable[object] | None = None,
    name: str | None = None,
    expectations: Any = None,
    folder: Path = Path(),
) -> SequentialProblem:
    """`expectations` are functions of the state, whose means are taken at each step."""
    if evidence:
        raise InputError(
            f"{model.name} takes no evidence by name: its observations are part of the model. "
            "To give others, name a CSV file with a row for each step as the evidence file."
        )
    if not model.has_observations:
        raise InputError(
            f"{model.name} has no `observations`. Add them to the model, or name a CSV file with "
            "a row for each step as the evidence file."
        )
    return SequentialProblem(
        name=name or model.name,
        model=model,
        task=task,
        asked=asked_among(over_steps(model.components, model.steps), variables, model.name),
        expectations=Expectations.of(expectations, model.components, folder),
    )
