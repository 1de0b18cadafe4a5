"""A chain that starts far away biases the mean, unless its first draws are dropped."""

import matplotlib.pyplot as plt
import pandas as pd

import harness

start, step_size = 15.0, 1.0  # the step is in posterior deviations
chains, steps, burn_in, seed = 4, 1000, 200, 1

exact = harness.query("normal-mean", method="quadrature").means["mu"]
answer = harness.query(
    "normal-mean",
    method="metropolis-hastings",
    options={"proposal": "random-walk", "step_size": step_size, "initial": {"mu": start}},
    chains=chains,
    burn_in=0,  # keep every draw, so that we can see the ones that are usually dropped
    samples=chains * steps,
    seed=seed,
    check=False,
)
paths = answer.draws.mu.unstack("chain")  # a row for each step, and a column for each chain

table = pd.DataFrame({"mean": {n: paths.loc[n:].mean(axis=None) for n in (0, 50, 100, burn_in)}})
table["error"] = table["mean"] - exact
print(f"{chains} random walks of {len(paths):,} steps start at {start}.", end=" ")
print(f"The exact posterior mean is {exact:.3f}.\n")
print(table.rename_axis("steps dropped").round(3))
print(f"\nWith every draw the error is {table.error[0]:.3f}.", end=" ")
print(f"After a burn-in of {burn_in} steps it is {table.error[burn_in]:.3f}.")

plt.rcParams["font.size"] = 13
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True, layout="constrained")
left.plot(paths, linewidth=0.8)
left.axvspan(0, burn_in, color="0.9", label="burn-in")
left.set(title="The chains", ylabel="mu")
right.plot(paths.mean(axis=1).expanding().mean(), label="of every draw")
right.plot(paths.loc[burn_in:].mean(axis=1).expanding().mean(), label="after the burn-in")
right.set(title="The mean so far")
for axes in (left, right):
    axes.axhline(exact, color="black", linestyle="--", label="exact mean")
    axes.set(xlabel="step")
    axes.legend()
figure.savefig("burn-in.png", dpi=120)
