"""PyTensor's scalar operations, in terms of the few that have vector instructions."""

from collections.abc import Callable
from functools import cache, partial, reduce
from math import prod
from typing import Any

import numpy as np

from harness.problems.continuous.lanes.loops import MAX_UNROLLED, Array, Loops, Unsupported, Varying

MAX_POWER = 8  # that is taken by multiplying
BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730  # which leave an error of 1e-15
# By the names of PyTensor's classes.
FOLDED = {"Add": "add", "Mul": "mul", "Sub": "sub", "Maximum": "max", "Minimum": "min"}
FOLDED |= {"AND": "min", "OR": "max", "ScalarMaximum": "max", "ScalarMinimum": "min"}
DIRECT = {name: name.lower() for name in "Neg Abs Sqrt Exp Log Floor Ceil Trunc LT LE EQ".split()}  # noqa: SIM905
DIRECT |= {"NEQ": "ne", "XOR": "ne", "Switch": "select"}
LOGICAL = {"AND", "OR", "XOR", "Invert"}


def elementwise(loops: Loops, op: Any, dtype: str, arrays: list[Array]) -> Array:
    name, f = type(op).__name__, loops.apply
    if name in LOGICAL and dtype != "bool":
        raise Unsupported("bitwise arithmetic")
    if name == "Add":
        arrays = [one for one in arrays if not _is_zero(one, arrays)] or arrays
    if name in FOLDED:
        # The smaller come first, so that what they share is worked out once.
        ordered = arrays if name == "Sub" else sorted(arrays, key=lambda one: prod(one.shape))
        return reduce(partial(f, FOLDED[name]), ordered)
    if name in DIRECT:
        return f(DIRECT[name], *arrays)
    x, y = arrays[0], arrays[-1]
    if name == "Pow" and not isinstance(y, Varying) and y.size == 1:
        power = float(y.item())
        if power.is_integer() and 0 < abs(power) <= MAX_POWER:
            raised = reduce(partial(f, "mul"), [x] * int(abs(power)))
            return raised if power > 0 else f("div", 1, raised)
    rules: dict[str, Callable[[], Array]] = {
        "Identity": lambda: x,
        "Cast": lambda: (
            x if "float" in dtype else f("ne", x, 0) if dtype == "bool" else f("trunc", x)
        ),
        "Second": lambda: loops.moved(
            partial(np.broadcast_to, shape=np.broadcast_shapes(x.shape, y.shape)), y
        ),
        "GT": lambda: f("lt", y, x),
        "GE": lambda: f("le", y, x),
        "Invert": lambda: f("eq", x, 0),
        "IsNan": lambda: f("ne", x, x),
        "IsInf": lambda: f("eq", f("abs", x), np.inf),
        "Sign": lambda: f("sub", f("lt", 0, x), f("lt", x, 0)),
        "Clip": lambda: f("min", f("max", x, arrays[1]), y),
        "Sqr": lambda: f("mul", x, x),
        "Reciprocal": lambda: f("div", 1, x),
        "TrueDiv": lambda: divide(loops, x, y),
        "Log1p": lambda: _log1p(f, x),
        "Expm1": lambda: _expm1(f, x),
        "Sigmoid": lambda: f(
            "div", f("select", f("lt", x, 0), _decay(f, x), 1), f("add", _decay(f, x), 1)
        ),
        "Softplus": lambda: f("add", f("max", x, 0), _log1p(f, _decay(f, x))),
    }
    if name in rules:
        return rules[name]()
    address = _c_function(op, len(arrays)).address
    if name in ("GammaLn", "Psi") and prod(x.shape) > MAX_UNROLLED:
        return f(("stirling", address), x, _stirling(f, x, is_slope=name == "Psi"))
    return f(address, *arrays)


def _is_zero(array: Array, among: list[Array]) -> bool:
    is_covered = any(isinstance(one, Varying) and one.shape == array.shape for one in among)
    return is_covered and not isinstance(array, Varying) and not array.any()


def divide(loops: Loops, top: Array, bottom: Array) -> Array:
    """Multiply instead where the divisor is shared, which is several times faster."""
    if not isinstance(bottom, Varying):
        return loops.apply("mul", top, 1 / np.asarray(bottom, float))
    if prod(bottom.shape) < prod(top.shape):
        return loops.apply("mul", top, loops.apply("div", 1, bottom))
    return loops.apply("div", top, bottom)


def _decay(f: Callable[..., Array], x: Array) -> Array:
    return f("exp", f("neg", f("abs", x)))


def _log1p(f: Callable[..., Array], x: Array) -> Array:
    """The log of the rounded sum, corrected by what the rounding lost."""
    rounded = f("add", x, 1)
    lost = f("div", f("sub", x, f("sub", rounded, 1)), rounded)
    return f("add", f("log", rounded), f("select", f("eq", lost, lost), lost, 0))


def _expm1(f: Callable[..., Array], x: Array) -> Array:
    """Near 0, Kahan's ratio cancels the rounding of the exponential."""
    grown = f("exp", x)
    plain = f("sub", grown, 1)
    near = f("select", f("eq", plain, 0), x, f("div", f("mul", plain, x), f("log", grown)))
    return f("select", f("lt", f("abs", x), 1), near, plain)


def _stirling(f: Callable[..., Array], x: Array, is_slope: bool) -> Array:
    """Return ln Γ(x) or its slope, for a moderate positive x, from the series at x + 10."""
    slope: Array
    series: Array
    product, slope = x, np.array(1.0)  # of x (x + 1) ... (x + 9)
    for shift in range(1, 10):
        factor = f("add", x, shift)
        product, slope = f("mul", product, factor), f("add", f("mul", slope, factor), product)
    far = f("add", x, 10)
    log, inverse, series = f("log", far), f("div", 1, far), np.array(0.0)
    square = f("mul", inverse, inverse)
    for order, number in reversed(list(enumerate(BERNOULLI, 1))):
        term = number / (2 * order) / (1 if is_slope else 2 * order - 1)
        series = f("add", f("mul", series, square), term)
    if is_slope:
        tail = f("add", f("mul", inverse, 0.5), f("mul", series, square))
        return f("sub", f("sub", log, tail), f("div", slope, product))
    tail = f("add", f("sub", f("mul", series, inverse), far), np.log(2 * np.pi) / 2)
    return f("sub", f("add", f("mul", f("sub", far, 0.5), log), tail), f("log", product))


@cache
def _c_function(op: Any, count: int) -> Any:
    """Any other operation is PyTensor's own for Numba, called on each lane in turn."""
    import numba
    from pytensor.link.numba.dispatch import numba_funcify
    from pytensor.scalar import float64

    try:
        node = op.make_node(*(float64() for _ in range(count)))
        made = numba_funcify(op, node=node)
        inner = made[0] if isinstance(made, tuple) else made
        wrappers = {
            1: lambda x: inner(x),
            2: lambda x, y: inner(x, y),
            3: lambda x, y, z: inner(x, y, z),
        }
        signature = numba.float64(*[numba.float64] * count)
        return numba.cfunc(signature, error_model="numpy")(wrappers[count])
    except Exception as error:
        raise Unsupported(str(op)) from error
