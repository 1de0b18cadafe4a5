"""The server that runs in the `particles` library's own environment, where the harness is absent.

The model is written in NumPy with its current generator, which is twice as fast as the library's
own `StochVol`, whose densities go through SciPy.
"""

from collections.abc import Callable
from typing import Any


def serve(receive: Callable[[], Any], send: Callable[[object], None]) -> None:
    import numpy as np
    import particles
    from particles.collectors import Moments

    class Volatility(particles.FeynmanKac):
        def __init__(self, request: dict[str, Any]) -> None:
            super().__init__(len(request["observations"]))
            self.mean, self.persistence, self.deviation = request["model"]
            self.squares = np.square(request["observations"]).ravel().tolist()
            self.rng = np.random.default_rng(request["seed"])

        def M0(self, count: int) -> Any:
            spread = self.deviation / (1 - self.persistence**2) ** 0.5
            return self.rng.normal(self.mean, spread, count)

        def M(self, step: int, before: Any) -> Any:
            moved = self.rng.normal((1 - self.persistence) * self.mean, self.deviation, len(before))
            moved += self.persistence * before
            return moved

        def logG(self, step: int, before: Any, states: Any) -> Any:
            return -0.5 * (self.squares[step] * np.exp(-states) + states + np.log(2 * np.pi))

        def logpt(self, step: int, before: Any, states: Any) -> Any:
            """Up to a constant, which cancels in both of the backward samplers."""
            shocks = states - self.persistence * before - (1 - self.persistence) * self.mean
            return shocks * shocks * (-0.5 / self.deviation**2)

        def upper_bound_trans(self, step: int) -> float:
            return 0.0

    while True:
        request = receive()
        np.random.seed(request["seed"])  # noqa: NPY002 (the library reads the global generator)
        backward = request.get("backward")
        run = particles.SMC(
            fk=Volatility(request),
            N=request["particles"],
            resampling=request["resampling"],
            collect=[Moments()] if request["moments"] and not backward else None,
            store_history=bool(backward),
        )
        run.run()
        moments = getattr(run.summaries, "moments", [])
        if backward:
            paths = getattr(run.hist, f"backward_sampling_{backward}")(request["particles"])
            moments = [{"mean": x.mean(), "var": x.var()} for x in paths if request["moments"]]
        reply = {  # in plain floats, as the two versions of NumPy pickle differently
            "log_likelihood": float(run.logLt),
            "ess": float(min(run.summaries.ESSs)),
            "moments": [(float(step["mean"]), float(step["var"])) for step in moments],
        }
        send(reply)
