"""Rejection keeps the points under the target, so a loose envelope wastes draws."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import harness


def target(x: np.ndarray) -> np.ndarray:
    """The density p, which has two modes."""
    return 0.3 * stats.norm.pdf(x, -2, 0.6) + 0.7 * stats.norm.pdf(x, 1.5, 0.9)


proposal = stats.norm(0.5, 2.5)  # the density q
bounds = [2.2, 6.0]  # the envelope M q must lie above p everywhere
samples, seed = 2000, 1  # a run keeps up to 2,000 proposals

plt.rcParams["font.size"] = 13
figure, panels = plt.subplots(1, len(bounds), figsize=(11, 4.5), sharey=True, layout="constrained")
model = {"log_density": lambda x: np.log(target(x[..., 0])), "start": [0.0]}
rows, line = {}, np.linspace(-7, 8, 400)
for bound, axes in zip(bounds, np.ravel(panels), strict=True):
    options = {"proposal": proposal, "bound": bound}
    answer = harness.query(
        model, method="rejection", options=options, samples=samples, seed=seed, check=False
    )
    tried = answer.proposals
    x, accepted = tried.iloc[:, 0], tried.accepted
    rows[bound] = {"tried": len(x), "accepted": accepted.sum(), "tried / M": len(x) / bound}

    height = tried.uniform * bound * proposal.pdf(x)
    axes.scatter(x[~accepted], height[~accepted], s=6, color="0.7", label="rejected")
    axes.scatter(x[accepted], height[accepted], s=6, color="C0", label="accepted")
    axes.plot(line, bound * proposal.pdf(line), color="C1", label="envelope M q")
    axes.plot(line, target(line), color="black", label="target p")
    axes.set(title=f"M = {bound}: {accepted.mean():.0%} accepted", xlabel="x", xlim=line[[0, -1]])
figure.axes[0].set(ylabel="density")
figure.axes[0].legend(markerscale=3)
figure.savefig("rejection.png", dpi=120)

table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("M")
print("A point x from q is accepted when a uniform number is below its chance, p(x) / (M q(x)).")
print(f"These are the first points under M = {bounds[-1]}.\n")
print(tried.head(8).round(3))
print("\nAs p integrates to 1, a share of about 1 / M is accepted. Those are exact draws from p.\n")
print(table.round(1))
