"""Hashes of models that hold users' code: equal in every process, and changed by any edit.

Pickles will not do, since they hold file names and addresses. A function is hashed by its code
and by all the values that the code can reach; installed libraries are hashed by name alone.
"""

import re
import sys
import sysconfig
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from harness.problems.digest import digest_of

MOST_DEPTH = 100
LIBRARY_FOLDERS = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")})


def fingerprint(*objects: object) -> str:
    return _hashed(objects, {}, 0)


def _hashed(item: Any, seen: dict[int, tuple[Any, str]], depth: int) -> str:
    """`seen` holds each object beside its hash, so that its id is not used again."""
    if item is None or isinstance(item, str | bytes | int | float | complex | np.generic):
        return repr(item)
    if isinstance(item, np.ndarray) and item.dtype != object:
        return digest_of(np.ma.getdata(item), np.ma.getmaskarray(item))
    if id(item) not in seen:
        seen[id(item)] = item, "cycle"
        members = _members(item) if depth < MOST_DEPTH else []
        seen[id(item)] = item, digest_of([_hashed(member, seen, depth + 1) for member in members])
    return seen[id(item)][1]


def _members(item: Any) -> list[Any]:
    match item:
        case np.random.Generator() | np.random.RandomState():
            return []  # SciPy's laws hold the global generator, which we never draw from
        case Mapping():
            return list(item.items())
        case list() | tuple():
            return list(item)
        case set() | frozenset():
            return sorted(map(fingerprint, item))
        case CodeType():
            return [item.co_code, item.co_consts, item.co_names]
        case MethodType():
            return [item.__func__, item.__self__]
        case partial():
            return [item.func, item.args, item.keywords]
        case ModuleType() | FunctionType() | type() if _is_library(item):
            return [getattr(item, "__qualname__", item.__name__), _enclosed(item)]
        case FunctionType():
            scope = item.__globals__
            used = {name: scope[name] for name in _names_in(item.__code__) if name in scope}
            return [item.__code__, item.__defaults__, item.__kwdefaults__, _enclosed(item), used]
        case ModuleType() | type():
            own = {name: member for name, member in vars(item).items() if not _is_hook(name)}
            return [sorted(own.items()), getattr(item, "__bases__", ())]
        case staticmethod() | classmethod():
            return [item.__func__]
        case property():
            return [item.fget]
    if hasattr(item, "py_func"):
        return [item.py_func]
    if hasattr(item, "__array__"):
        array = np.asarray(item)
        return [array.tolist() if array.dtype == object else array, _columns_of(item)]
    if hasattr(item, "__dict__"):
        return [type(item), getattr(item, "__name__", None), sorted(vars(item).items())]
    slots = [getattr(item, name, None) for name in getattr(item, "__slots__", ())]
    return [type(item), slots, re.sub(r"0x[0-9a-f]+", "", repr(item))]


def _columns_of(table: Any) -> list[str]:
    return list(map(str, getattr(table, "columns", ())))


def _is_hook(name: str) -> bool:
    return name.startswith(("__", "_abc_")) and name != "__call__"


def _is_library(item: Any) -> bool:
    name = item.__name__ if isinstance(item, ModuleType) else item.__module__ or ""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    is_ours = name.startswith("harness.") and bool(file)
    return is_ours or name in sys.builtin_module_names or file.startswith(LIBRARY_FOLDERS)


def _enclosed(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]


def _names_in(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return sorted({*code.co_names}.union(*map(_names_in, inner)))
