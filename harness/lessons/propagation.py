"""Belief propagation is biased on loops, while the error of sampling keeps falling."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

import harness

models: dict = {
    "tree": ("random-tree", {"size": 25, "states": 2}),
    "weakly coupled grid": ("ising", {"size": 5, "coupling": 0.25}),
    "strongly coupled grid": ("ising", {"size": 5, "coupling": 0.5}),
}
sweeps, seeds = [100, 1000, 10_000, 100_000, 1_000_000], range(4)


def error(model: str, parameters: dict, **how: Any) -> float:
    """Return the root mean squared error of a method's marginals, over the seeds."""
    exact = harness.query(model, parameters=parameters, method="exact")
    runs = [harness.query(model, parameters=parameters, seed=s, check=False, **how) for s in seeds]
    misses = pd.concat(run.marginals - exact.marginals for run in runs).probability
    return (misses**2).mean() ** 0.5


propagation = {name: error(*model, method="belief-propagation") for name, model in models.items()}
gibbs = {
    name: [error(*model, method="gibbs", start="random", samples=count) for count in sweeps]
    for name, model in models.items()
}

table = pd.DataFrame(gibbs, index=[f"Gibbs, {count:,} sweeps" for count in sweeps])
table.loc["belief propagation"] = propagation
print("Belief propagation passes messages until they settle, so more time would not change its")
print(f"answer. These are root mean squared errors of the marginals, over {len(seeds)} runs.\n")
print(table.to_string(float_format="{:.5f}".format), end="\n\n")
for name in models:
    wins = [n for n, missed in zip(sweeps, gibbs[name], strict=True) if missed < propagation[name]]
    outcome = f"is first ahead at {wins[0]:,} sweeps" if wins else "is never ahead"
    print(f"On the {name}, Gibbs {outcome}.")

plt.rcParams["font.size"] = 13
figure, _ = plt.subplots(1, len(models), figsize=(11, 4.5), sharey=True, layout="constrained")
for name, axes in zip(models, figure.axes, strict=True):
    axes.loglog(sweeps, gibbs[name], "o-", label="Gibbs sampling")
    if propagation[name] > 1e-6:
        axes.axhline(propagation[name], color="C1", linewidth=2, label="belief propagation")
    else:
        axes.text(0.05, 0.93, "propagation is exact", color="C1", transform=axes.transAxes)
    axes.set(title=name.capitalize(), xlabel="sweeps of Gibbs")
figure.axes[0].set(ylabel="error of the marginals")
figure.legend(*figure.axes[-1].get_legend_handles_labels(), ncols=2, loc="outside lower center")
figure.savefig("propagation.png", dpi=120)
