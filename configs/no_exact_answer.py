"""Print how `excess_mse` compares with the true gap: python no_exact_answer.py RESULTS."""

import sys
from pathlib import Path

import pandas as pd


def figures(studies: pd.DataFrame) -> dict[str, float]:
    errors = studies["excess_mse"] - studies["gap"]
    is_held = studies["gap"].between(studies["excess_mse_low"], studies["excess_mse_high"])
    return {
        "studies": len(studies),
        "true gap": studies["gap"].mean(),
        "mean excess": studies["excess_mse"].mean(),
        "its error": errors.sem(),
        "within 1.96 errors": (errors.abs() <= 1.96 * studies["excess_mse_standard_error"]).mean(),
        "in the interval": is_held.mean(),
    }


def main(folder: str) -> None:
    summary = pd.read_csv(Path(folder) / "summary.csv")
    summary["model"] = summary["problem"].str.partition("(")[0]
    first = summary["method"].iloc[0]
    squares = summary.dropna(subset="rmse").set_index(["method", "model"])["rmse"] ** 2
    gaps = squares.sub(squares[first], level="model").rename("gap")
    studies = summary[summary["rmse"].isna() & (summary["method"] != first)]
    studies = studies.join(gaps, on=["method", "model"])
    table = {model: figures(group) for model, group in studies.groupby("model")}
    print(pd.DataFrame(table | {"all": figures(studies)}).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main(sys.argv[1])
