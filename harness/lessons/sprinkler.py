"""Likelihood weighting and one Gibbs chain on the sprinkler network, draw by draw."""

import matplotlib.pyplot as plt
import pandas as pd

import harness

evidence = {"Sprinkler": "true", "WetGrass": "true"}
start = {"Cloudy": "true", "Rain": "false"}
samples, seed = 1000, 2  # a run keeps up to 1,000 sweeps of a chain

exact = harness.query("sprinkler", evidence).marginals.probability["Rain", "true"]
print(f"Given the evidence, the exact P(Rain = true) is {exact:.4f}.")

# Likelihood weighting: the estimate is the share of the weight that the rainy draws hold.
run: dict = {"samples": samples, "seed": seed, "check": False}
draws = harness.query("sprinkler", evidence, method="likelihood-weighting", **run).draws
draws = draws.loc[0].drop(columns="log_weight")
draws["estimate"] = (draws.weight * (draws.Rain == "true")).cumsum() / draws.weight.cumsum()
print("\nLikelihood weighting weighs each draw by the probability of the evidence, given the draw.")
print(draws.head(8).round(3))
print(
    f"After {len(draws):,} draws of positive weight the estimate is {draws.estimate.iloc[-1]:.4f}."
)

# Gibbs: each of the chain's draws is a sweep, which redraws the variables in turn.
one_chain = {"chains": 1, "initial": start, "burn_in": 0, "tally": "count"}
chain = harness.query("sprinkler", evidence, method="gibbs", options=one_chain, **run)
states = [{"redrawn": "(start)"} | start]
for sweep in chain.draws.to_dict("records"):
    for variable, state in sweep.items():
        states.append(states[-1] | {"redrawn": variable, variable: state})
visits = pd.DataFrame(states).rename_axis("visit")
visits["estimate"] = (visits.Rain == "true").expanding().mean()
print("\nGibbs redraws one variable given all the others, and counts every state that it visits.")
print(visits.head(9).round(3))
print(f"After {len(visits):,} visits the estimate is {visits.estimate.iloc[-1]:.4f}.")

plt.rcParams["font.size"] = 13
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
shown = draws.head(20)
for state, colour in {"true": "C2", "false": "0.7"}.items():
    part = shown[shown.Rain == state]
    left.bar(part.index, part.weight, color=colour, label=f"Rain = {state}")
left.set(title="The weights of the first 20 draws", xlabel="draw", ylabel="weight")
left.set(xticks=range(0, 20, 5), ylim=(0, 1.25 * shown.weight.max()))
left.legend(ncols=2, loc="upper center")
right.plot(draws.index + 1, draws.estimate, label="likelihood weighting")
right.plot(visits.index + 1, visits.estimate, label="one Gibbs chain")
right.axhline(exact, color="black", linestyle="--", label=f"exact: {exact:.4f}")
right.set(title="The estimate of P(Rain = true)", xlabel="draws or visits", xscale="log")
right.legend()
figure.savefig("sprinkler.png", dpi=120)
