"""Print, from a study's trials, how often `reliable` misled: python calibration.py RESULTS."""

import sys
from pathlib import Path

import pandas as pd
from scipy.stats import beta


def rates(trials: pd.DataFrame) -> dict[str, object]:
    reliable = trials[trials["reliable"]]
    wrong = int((reliable["accuracy"] == "wrong").sum())
    easy = trials[trials["problem"].str.startswith("easy") & (trials["accuracy"] == "accurate")]
    return {
        "answers": len(trials),
        "wrong": int((trials["accuracy"] == "wrong").sum()),
        "reliable": len(reliable),
        "unchecked": int(reliable["checked_by"].isna().sum()),
        "reliable and wrong": wrong,
        # Clopper and Pearson's one-sided limit.
        "at most 1 in": int(1 / beta.ppf(0.95, wrong + 1, max(len(reliable) - wrong, 1))),
        "easy and accurate": len(easy),
        "of those, doubted": int((~easy["reliable"]).sum()),
    }


def main(folder: str) -> None:
    trials = pd.read_csv(Path(folder) / "trials.csv", low_memory=False).query("status == 'ok'")
    trials = trials.astype({"reliable": bool, "exact": bool}).query("not exact")
    checks = trials["method"].str.extract(r"check=(\w+)")[0].fillna("false").rename("check")
    is_variational = trials["method"].str.contains("propagation|mean-field")
    groups = trials.groupby([is_variational.map({False: "samplers", True: "others"}), checks])
    print(pd.DataFrame({key: rates(group) for key, group in groups}).to_string())


if __name__ == "__main__":
    main(sys.argv[1])
