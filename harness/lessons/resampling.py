"""A particle filter follows a time series only if it resamples."""

import matplotlib.pyplot as plt
import pandas as pd

import harness

methods = {"without resampling": "sequential-importance", "with resampling": "particle-filter"}
particles, seed = 500, 1

# The Nile's level in each of 100 years. The model is linear and normal, so Kalman's is exact.
kalman = harness.query("nile", method="kalman-filter")
exact = pd.Series(list(kalman.means.values()))

plt.rcParams["font.size"] = 13
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
rows = {}
for label, method in methods.items():
    answer = harness.query("nile", method=method, samples=particles, seed=seed, check=False)
    means, ess = pd.Series(list(answer.means.values())), answer.series["ess"]
    rows[label] = {
        "resamplings": answer.details["resamplings"],
        "last ESS": ess.iloc[-1],
        "RMS error": ((means - exact) ** 2).mean() ** 0.5,
        "log likelihood": answer.log_evidence,
    }
    left.plot(means, linewidth=2, label=label)
    right.plot(ess, linewidth=2)
left.plot(exact, color="black", linestyle="--", linewidth=1, label="exact")
left.set(title="The filtered mean", xlabel="step", ylabel="level of the Nile")
right.set(title=f"What {particles:,} particles are worth", xlabel="step", yscale="log")
right.set(ylabel="effective sample size")
figure.legend(ncols=3, loc="outside lower center")
figure.savefig("resampling.png", dpi=120)

table = pd.DataFrame.from_dict(rows, orient="index")
print(f"Both filters move {particles:,} particles, and weigh them by each observation. One of them")
print("also resamples: when the effective sample size (ESS) falls below half, it copies the heavy")
print("particles and drops the light ones.\n")
print(table.round(1))
print(f"\nThe error is that of the mean. The exact log likelihood is {kalman.log_evidence:.1f}.")
