"""The weights of likelihood weighting collapse as the evidence grows."""

import matplotlib.pyplot as plt
import pandas as pd

import harness

lengths = [1, 5, 10, 15, 20, 30, 40]  # of 100 days, those on which we look for an umbrella
samples, seed = 4000, 1

# The evidence is an ordinary case, drawn from the model itself.
world = harness.query("umbrella", parameters={"steps": 100}, method="ancestral", samples=1)
case = world.draws.iloc[0]

run: dict = {"samples": samples, "seed": seed, "check": False}
rows, shares = {}, {}
for days in lengths:
    evidence = {f"Umbrella[{day}]": case[f"Umbrella[{day}]"] for day in range(days)}
    question: dict = {"evidence": evidence, "parameters": {"steps": days}}
    exact = harness.query("umbrella", **question)
    answer = harness.query("umbrella", **question, method="likelihood-weighting", **run)
    weights = answer.draws.weight  # of the first 4,000 draws
    shares[days] = weights.sort_values(ascending=False) / weights.sum()
    rows[days] = {
        "ESS": answer.ess,  # (sum of the weights)² / (sum of their squares)
        "largest error": (answer.marginals - exact.marginals).probability.abs().max(),
        "reliable": answer.reliable,
    }
table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("observations")

print("Each observation multiplies a draw's weight by one more likelihood. The effective sample")
print(f"size (ESS) says how many equally weighted draws the {samples:,} weighted ones are worth.\n")
print(table.round({"ESS": 1}).round(3))
print(f"\nThe ESS goes from {table.ESS.iloc[0]:,.0f} to {table.ESS.iloc[-1]:,.0f}.")

plt.rcParams["font.size"] = 13
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
left.plot(table.ESS, "o-")
left.set(title=f"What {samples:,} draws are worth", xlabel="observations", yscale="log")
left.set(ylabel="effective sample size", ylim=(1, 1.5 * samples))
for days in lengths[::2]:
    right.plot(range(1, len(shares[days]) + 1), shares[days].cumsum(), label=days)
right.set(
    title=f"The weight of {len(weights):,} draws", xlabel="draws, heaviest first", xscale="log"
)
right.set(ylabel="share of all the weight")
right.legend(title="observations", loc="upper left", bbox_to_anchor=(1, 1))
figure.savefig("weight-collapse.png", dpi=120)
