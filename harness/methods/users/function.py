"""Finding the adapter for a user's function or class.

Unless a function declares its kind, the names of its parameters tell it:

sampler(model, evidence, samples, rng)      step(model, evidence, state, rng)
sampler(log_density, start, samples, rng)   step(log_density, point, rng)
"""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.methods.users.calls import UserCode, UserMethod
from harness.methods.users.declaration import Declaration, declaration_of
from harness.methods.users.explanations import question_parameters
from harness.methods.users.options import options_of, refuse_reserved
from harness.methods.users.subclass import UserSubclass
from harness.problems.tasks import JOINT, MARGINALS, PAIRS, Kind
from harness.problems.user_code.objects import UserObject
from harness.running.method import ChainMethod, Method, Trait

# By kind, and whether it is a step: the adapter, and what the function takes.
ADAPTERS = {
    (Kind.NETWORK, False): ("discrete:UserSampler", "model, evidence, samples, rng"),
    (Kind.NETWORK, True): ("discrete:UserStep", "model, evidence, state, rng"),
    (Kind.DENSITY, False): ("continuous:UserContinuousSampler", "log_density, start, samples, rng"),
    (Kind.DENSITY, True): ("continuous:UserContinuousStep", "log_density, point, rng"),
    (Kind.TIME_SERIES, False): ("sequential:UserFilter", "model, observations, samples, rng"),
}


def user_method(
    given: Any, folder: Path = Path(), options: Mapping[str, Any] | None = None
) -> UserMethod:
    return adapter_for(given, folder).with_options(options or {})


def adapter_for(given: Any, folder: Path = Path(), label: str | None = None) -> UserMethod:
    """Take a function or a `Method`, or a reference to one. `with_options` comes next."""
    source = UserObject.of(given, folder)
    value = source.value
    if isinstance(value, Method) or (inspect.isclass(value) and issubclass(value, Method)):
        own_name = getattr(value, "name", None) if value is given else None
        method: UserMethod = UserSubclass.around(
            UserCode(source, label or own_name or source.label)
        )
    else:
        method = _function_adapter(UserCode(source, label or source.label))
    if not any(method.serves(*pair) for pair in PAIRS):
        raise InputError(
            f"{method.name} is for the task {' or '.join(method.tasks)}, which cannot be asked of "
            f"the kind {' or '.join(method.kinds)}. Declare both its kind and its task."
        )
    return method


def _function_adapter(code: UserCode) -> UserMethod:
    if not callable(function := code.source.value) or inspect.isclass(function):
        what = "class" if inspect.isclass(function) else type(function).__name__
        raise InputError(f"{code.label} is a {what}, not a function or a harness.Method.")
    declared = declaration_of(function)
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        raise InputError(f"{code.label} has no signature. Wrap it in a function.") from None
    options = code.run(options_of, function)
    refuse_reserved(code.label, options)
    kind, is_step = _form([name for name in signature.parameters if name not in options], declared)
    if (kind, is_step) not in ADAPTERS or len(declared.kinds) > 1:
        raise InputError(f"{code.label}: no function can be of that kind. Subclass harness.Method.")
    place, parameters = ADAPTERS[kind, is_step]
    question = question_parameters(function) if (kind, is_step) == (Kind.NETWORK, False) else {}
    if "top" in question:
        declared = replace(declared, traits=(*declared.traits, Trait.EXPLANATIONS))
    try:
        signature.bind(*parameters.split(), **question, **options)
    except TypeError:
        forms = [parameters] if declared.kinds else [form for _, form in ADAPTERS.values()][:4]
        raise InputError(
            f"{code.label} must take ({') or ('.join(forms)}). Options come after a `*`."
        ) from None
    if is_step or (kind is Kind.TIME_SERIES and not declared.tasks):  # a filter, and no smoother
        declared = replace(declared, tasks=(MARGINALS.name,))
    # A function's joints are built from its draws or its marginals.
    tasks = (MARGINALS.name if task == JOINT.name else task for task in declared.tasks)
    declared = replace(declared, tasks=tuple(dict.fromkeys(tasks)))
    traits = tuple(
        dict.fromkeys((*declared.traits, *ChainMethod.traits * is_step, Trait.BLACK_BOX))
    )
    module, name = place.split(":")
    return getattr(import_module(f"harness.methods.users.{module}"), name).of(
        code, replace(declared, kinds=(kind,), traits=traits)
    )


def _form(names: list[str], declared: Declaration) -> tuple[Kind, bool]:
    first, _, third = [*names, "", "", ""][:3]
    kind = next(iter(declared.kinds), Kind.DENSITY if first.startswith("log") else Kind.NETWORK)
    is_step = third == "rng" if kind is Kind.DENSITY else "state" in third
    return kind, is_step or Trait.STEP in declared.traits
