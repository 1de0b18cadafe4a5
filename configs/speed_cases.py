"""Time a table of cases against a loop over pyAgrum's LazyPropagation, side by side.

    python configs/speed_cases.py [--cases 10000] [--peer-cases N] [--observed 0.3] [NETWORK...]

Each case is drawn from the network, and each of its cells is kept with the given chance. Both sides
start from the same DataFrame and leave every unobserved variable's marginal in memory. Our time
includes the planning. pyAgrum keeps one engine, and takes the route that is fastest in a pilot.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from itertools import product
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import pyagrum

import harness
from harness.methods.discrete.exact import exact_draws
from harness.problems.discrete.model import DiscreteModel
from harness.problems.discrete.problem import pose
from harness.problems.load import load_model

PILOT_SHARE = 0.004
# How evidence is entered, how relevant tensors are found, and whether barren nodes are.
ROUTES = list(product(("setEvidence", "updateEvidence"), range(4), range(2)))


def drawn_cases(model: DiscreteModel, count: int, observed: float) -> pd.DataFrame:
    draws = exact_draws(pose(model), count, np.random.SeedSequence(0))
    draws[np.random.default_rng(1).random(draws.shape) >= observed] = -1
    labels = (np.array([*states, ""])[draws[:, at]] for at, states in enumerate(model.states))
    return pd.DataFrame(dict(zip(model.variables, labels, strict=True)))


def peer_network(model: DiscreteModel) -> Any:
    """From our arrays, since pyAgrum reads BIF in single precision."""
    network = pyagrum.BayesNet()
    for name, states in zip(model.variables, model.states, strict=True):
        network.add(pyagrum.LabelizedVariable(name, "", list(states)))
    for child in range(len(model.variables)):
        for parent in model.factors.scope_of(child)[-2::-1].tolist():
            network.addArc(parent, child)
        network.cpt(child).fillWith(np.exp(model.factors.log_table_of(child)).ravel().tolist())
    return network


def peer_loop(network: Any, cases: pd.DataFrame, entry: str, finder: int, barren: int) -> list[Any]:
    engine, answers, before = pyagrum.LazyPropagation(network), [], dict[int, str]()
    engine.setNumberOfThreads(1)
    engine.setRelevantTensorsFinderType(finder)
    engine.setFindBarrenNodesType(barren)
    for row in cases.to_numpy().tolist():
        seen = {variable: state for variable, state in enumerate(row) if state}
        if entry == "updateEvidence":
            for variable in before.keys() - seen.keys():
                engine.eraseEvidence(variable)
        getattr(engine, entry)(before := seen)
        engine.makeInference()
        # A copy of the tensor is quicker to make than an array or a list.
        unseen = (variable for variable, state in enumerate(row) if not state)
        answers.append({at: pyagrum.Tensor(engine.posterior(at)) for at in unseen})
    return answers


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = process_time()
    result = work()
    return process_time() - started, result


def race(name: str, count: int, peer_count: int, observed: float) -> str:
    model = load_model(name)[1]
    cases, network = drawn_cases(model, count, observed), peer_network(model)
    harness.query(model, cases=cases[:20])  # loads the kernels
    ours, answers = timed(partial(harness.query, model, cases=cases))
    pilot = partial(peer_loop, network, cases[: max(int(PILOT_SHARE * peer_count), 5)])
    route = min(ROUTES, key=lambda route: timed(partial(pilot, *route))[0])
    theirs, tensors = timed(partial(peer_loop, network, cases[:peer_count], *route))
    theirs *= count / peer_count
    found, first = answers.probabilities.to_numpy(), pose(model).first_state
    gap = max(
        np.abs(found[case, first[at] : first[at + 1]] - tensor.tolist()).max()
        for case in range(0, peer_count, 10)
        for at, tensor in tensors[case].items()
    )
    figures = f"{ours:.3g} | {theirs:.3g} | {theirs / ours:.0f} | {gap:.0e}"
    return f"| `{name}` | {figures} | {', '.join(map(str, route))} |"


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("networks", nargs="*", default=["alarm", "hepar2", "win95pts"])
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--peer-cases", type=int, help="run the peer on this many, and scale up")
    parser.add_argument("--observed", type=float, default=0.3)
    given = parser.parse_args()
    print("| network | ours, s | pyAgrum, s | ratio | largest gap | its route |")
    print("| --- " * 6 + "|")
    for each in given.networks:
        print(race(each, given.cases, given.peer_cases or given.cases, given.observed), flush=True)
