"""Runs in the `particles` library's own environment, answering each line of JSON with another."""

import json
import sys


def main() -> None:
    import numpy as np
    import particles
    from particles.collectors import Moments
    from particles.state_space_models import Bootstrap, StochVol

    for line in sys.stdin:
        request = json.loads(line)
        np.random.seed(request["seed"])  # noqa: NPY002 (the library reads the global generator)
        run = particles.SMC(
            fk=Bootstrap(ssm=StochVol(**request["model"]), data=request["observations"]),
            N=request["particles"],
            resampling=request["resampling"],
            collect=[Moments()] if request["moments"] else None,
        )
        run.run()
        moments = getattr(run.summaries, "moments", [])
        reply = {
            "log_likelihood": run.logLt,
            "ess": min(run.summaries.ESSs),
            "moments": [(step["mean"], step["var"]) for step in moments],
        }
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
