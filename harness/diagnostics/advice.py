"""What to do about a continuous answer's doubts, where that depends on the model.

A method advises on its own options. What to change in the model is said here, for all of them.
"""

import re
from dataclasses import replace

from harness.diagnostics.codes import Code
from harness.diagnostics.label_switching import switched_labels
from harness.estimate import Doubt, Estimate, Trace
from harness.problems.continuous.model import ContinuousModel

_LAST_ADVICE = re.compile(r"(?<=\.) Try (?:(?!\. ).)*$")  # a doubt's last sentence
MAX_NAMED = 3


def with_advice(estimate: Estimate, model: ContinuousModel) -> Estimate:
    switching = on_switching(estimate.trace, model) if estimate.trace else ""

    doubts, notes = list(estimate.doubts), estimate.notes
    last = {doubt.code: at for at, doubt in enumerate(doubts)}
    stuck, diverged = last.get(Code.NOT_MIXED), last.get(Code.DIVERGENCES)
    if switching and stuck is not None:  # no budget mends that
        doubts[stuck] = Doubt(Code.NOT_MIXED, f"{_LAST_ADVICE.sub('', doubts[stuck])} {switching}")
    elif switching:
        notes = (*notes, switching)
    at = diverged if diverged is not None or switching or not model.centred else stuck
    if at is not None:
        doubts[at] = Doubt(doubts[at].code, f"{doubts[at]} {on_parametrisation(model)}")
    return replace(estimate, doubts=tuple(doubts), notes=notes)


def on_switching(trace: Trace, model: ContinuousModel) -> str:
    if not (pair := switched_labels(trace, model.variables)):
        return ""
    first, second = pair
    return (
        f"There is label switching: {first} and {second} trade places between modes that are "
        "otherwise alike, so the mean of each blends the components. Order them in the model (in "
        "PyMC, transform=pm.distributions.transforms.ordered, with an increasing initval), or ask "
        "for expectations that do not depend on the labels."
    )


def on_parametrisation(model: ContinuousModel) -> str:
    """Say whether the non-centred form, the usual cure for a funnel, is one for this model."""
    if model.centred is None:
        return "If a variable's scale is itself a variable, write it non-centred."
    if not model.centred:
        return (
            "No variable is centred on an unknown scale, so the cause lies elsewhere: a hard edge, "
            "a vague prior on a scale, or non-centred effects that the data pin down tightly."
        )
    (variable, scale), *others = model.centred
    rest = ", ".join(f"{name} (on {its})" for name, its in others[:MAX_NAMED])
    return (
        f"{variable} is centred on the unknown scale {scale}, which can make a funnel. Try it "
        "non-centred, as its mean plus its scale times a standard variable."
        + (f" The same goes for {rest}." if rest else "")
    )
