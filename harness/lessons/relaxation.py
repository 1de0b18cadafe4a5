"""A linear relaxation bounds the optimum, and can leave a gap if it is fractional."""

import matplotlib.pyplot as plt
import pandas as pd

import harness

# A grid of spins. Some neighbours want to agree and others to differ, and not all can have their
# way. A field pulls each spin to a state of its own.
size, seed = 12, 0
fields, pictured = [0.5, 1.0, 1.25, 1.5, 1.75, 2.0, 2.5], 1.5

rows, solutions = {}, {}
for field in fields:
    question: dict = {"parameters": {"size": size, "field": field, "seed": seed}, "task": "map"}
    best = harness.query("spin-glass", **question, method="exact")
    relaxed = harness.query(
        "spin-glass", **question, method="linear-relaxation", samples=1e5, check=False
    )
    solutions[field] = relaxed.details
    rows[field] = {
        "fractional": len(relaxed.details["fractional"]),
        "rounded": relaxed.map_log_value,
        "optimum": best.map_log_value,
        "bound": relaxed.upper_bound,
    }
table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("field")
table["gap"] = table.bound - table.optimum

print("An assignment gives each state an indicator of 0 or 1. The relaxation allows fractions, so")
print("its value is a bound on the optimum. Rounding its solution gives an assignment, which may")
print(f"fall short. These are log values, with the count of fractional spins among {size**2}.\n")
print(table.round(2))

# The relaxed indicator of each spin's state "up".
up = {spin: float(state == "up") for spin, state in solutions[pictured]["integral"].items()}
up |= {spin: states["up"] for spin, states in solutions[pictured]["fractional"].items()}
grid = [[up[f"x{row}_{column}"] for column in range(size)] for row in range(size)]

plt.rcParams["font.size"] = 13
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
cells = left.pcolormesh(grid, cmap="coolwarm", vmin=0, vmax=1, edgecolor="white")
figure.colorbar(cells, location="left", ticks=[0, 0.5, 1], label="indicator of the state up")
left.set(title=f"The relaxed solution at field {pictured}", aspect=1, xticks=[], yticks=[])
right.plot(table.gap, "o-", label="the relaxation's bound")
right.axhline(0, color="black", linestyle="--", label="the optimum")
right.plot(table.rounded - table.optimum, "s-", label="its rounded solution")
right.set(title="The gap", xlabel="strength of the field", ylabel="log value minus the optimum")
right.legend()
figure.savefig("relaxation.png", dpi=120)
