"""The graphs of a PyMC model's functions, each compiled when it is first called."""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.estimate import Floats
from harness.problems.continuous.lanes.machine_code import Program
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.pymc_compiled import OpenProgram, vector_code
from harness.problems.continuous.pymc_data import SharedData, unwrapped
from harness.problems.continuous.pymc_joint import JointSampler
from harness.problems.continuous.pymc_precision import floatx, in_double
from harness.problems.continuous.users_code import call


class PymcGraphs(ContinuousModel):
    """A subclass adopts the model, and evaluates what `_get` compiles."""

    start: Floats
    _model: Any
    _floatx: str
    _start: dict[str, Floats]  # by value variable, in the order in which a point joins them
    _compiled: dict[str, Any]
    # Only a model with simulated data has these. It is a shallow copy of a template, whose graphs
    # read the observations from shared variables, so all such copies use one compiled code.
    observations: Floats | None = None  # joined into one vector, in place of the user's
    _shared: SharedData  # which each copy fills with its own observations before a call
    _programs: dict[str, Program]  # the template's vector code, bound to these observations

    def _reported(self) -> list[Any]:
        return [*self._model.free_RVs, *self._model.deterministics]

    def _values_graph(self) -> list[Any]:
        return self._model.replace_rvs_by_values(self._reported())

    def _likelihood_graph(self) -> Any:
        """Forward draws may stray, too seldom to be seen in a trial, where the prior is zero."""
        import pytensor.tensor as pt

        model = self._model
        is_finite = pt.all([pt.all(abs(value) < np.inf) for value in model.value_vars])
        return pt.switch(is_finite & pt.eq(model.varlogp, -np.inf), -np.inf, model.datalogp)

    def _in_double(self, graphs: Callable[[], list[Any]]) -> tuple[list[Any], list[Any]]:
        """Build graphs as the model was built; return them and the value variables in float64."""
        with floatx(self._floatx):
            outputs, inputs = graphs(), self._model.value_vars
        with floatx():
            return (outputs, inputs) if self._floatx == "float64" else in_double(outputs, inputs)

    def _function(self, graphs: Callable[[], list[Any]], mode: str) -> Any:
        """Compile graphs of the value variables into a function of one joined vector."""
        self._hold()
        return self._of_point(*self._in_double(graphs), mode)

    def _of_point(
        self, outputs: list[Any], inputs: list[Any], mode: str, *, differentiate: bool = False
    ) -> Any:
        from pymc.pytensorf import compile, join_nonshared_inputs, rewrite_pregrad
        from pytensor import grad

        with floatx():
            outputs, point = join_nonshared_inputs(self._start, outputs, inputs)
            if differentiate:
                outputs = [grad(rewrite_pregrad(outputs[0]), point, disconnected_inputs="ignore")]
            return compile([point], outputs, mode=mode, on_unused_input="ignore", random_seed=0)

    def _interpreted(self, graphs: Callable[[], list[Any]]) -> Callable[[Floats], Any]:
        return call(f"{self.name}: the log density", self._function, graphs, "FAST_COMPILE")

    def _build(self, function: str) -> Any:
        import pytensor.tensor as pt

        model = self._model
        graphs = {
            "log_density": model.logp,
            "gradient": model.logp,
            "density_and_gradient": model.logp,
            "log_likelihood": self._likelihood_graph,
            "log_prior": lambda: model.varlogp,
            "log_jacobian": lambda: model.varlogp - model.varlogp_nojac,
            "constrain": lambda: pt.concatenate([one.ravel() for one in self._values_graph()]),
        }
        if function == "double_model":
            return self._build_double_model()
        if function not in graphs:
            with floatx(self._floatx):
                if function == "joint":
                    return JointSampler(model, self._reported())
                return self._build_forward(function)
        (graph,), inputs = self._in_double(lambda: [pt.cast(graphs[function](), "float64")])
        with floatx():
            program = vector_code(function, graph, inputs, self._start)
        if program or function == "density_and_gradient":
            return program
        try:
            compiled = self._of_point(
                [graph], inputs, "NUMBA", differentiate=function == "gradient"
            )
        except (NotImplementedError, TypeError):
            if function != "gradient":
                raise
            return None  # an operation has no derivative
        compiled(self.start)
        return unwrapped(compiled)

    def _build_double_model(self) -> Any:
        import pymc as pm
        from pytensor.graph.replace import graph_replace

        (density,), values = self._in_double(lambda: [self._model.logp()])
        with floatx(), pm.Model(model=None) as model:
            flat = [pm.Flat(name, shape=at.shape, initval=at) for name, at in self._start.items()]
            pairs = dict(zip(values, flat, strict=True))
            pm.Potential("density", graph_replace(density, pairs, strict=False))
        return model

    def _build_forward(self, function: str) -> Any:
        """Compile the map from free variables to a point: drawing them, or given them."""
        import pytensor.tensor as pt
        from pymc.logprob.utils import replace_rvs_by_values
        from pymc.pytensorf import compile

        model, parts = self._model, []
        for variable in model.free_RVs:
            transform = model.rvs_to_transforms[variable]
            part = transform.forward(variable, *variable.owner.inputs) if transform else variable
            parts.append(part.ravel())
        # As in the density, the child of an observed variable sees the data, not a draw.
        known = {seen: model.rvs_to_values[seen] for seen in model.observed_RVs}
        given = {one: one.type() for one in model.free_RVs if function == "unconstrain"}
        point = pt.cast(pt.concatenate(parts), "float64")
        (point,) = replace_rvs_by_values([point], rvs_to_values=known | given)
        mode = "NUMBA" if function == "draw_prior" else "FAST_COMPILE"
        compiled = compile([*given.values()], point, 0, mode, allow_input_downcast=True)
        if function == "draw_prior":
            compiled()
        return compiled

    def _hold(self) -> None:
        """Put this model's simulated observations, if it has any, in the shared variables."""
        if self.observations is not None:
            self._shared.hold(self.observations)

    def _get(self, function: str) -> Any:
        """Return a function by its name, compiled at the first call.

        Unless it is a Program, use it at once: it reads the shared observations, which the next
        `_get` of another data set's model overwrites.
        """
        self._hold()
        if function not in self._compiled:
            what = f"{self.name}: compiling {function}"
            self._compiled[function] = call(what, self._build, function)
        if not isinstance(compiled := self._compiled[function], OpenProgram):
            return compiled
        if function not in self._programs:
            self._programs[function] = compiled.with_present_data()
        return self._programs[function]
