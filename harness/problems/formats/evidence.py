"""Evidence, as the UAI competitions' `.evid` or a mapping in JSON or YAML, and their `.query`."""

import json
import logging
from collections import Counter
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.text import fault_at, format_suffix, read_text
from harness.problems.formats.uai import NumberFile
from harness.problems.formats.yaml_text import read_yaml
from harness.problems.limits import MAX_YAML_BYTES


def file_beside(model_path: Path, suffix: str) -> Path | None:
    """Return `X.uai.evid`, say, for `X.uai` or `X.uai.gz`, if there is such a file."""
    plain = model_path.with_suffix("") if model_path.suffix.lower() == ".gz" else model_path
    paths = (plain.with_name(plain.name + suffix + packing) for packing in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)


def read_evidence(path: Path, model: object) -> dict[str, Any]:
    suffix = format_suffix(path)
    if suffix == ".evid":
        if not isinstance(model, DiscreteModel):
            raise InputError(f"{path}: a .evid file numbers states, so it needs a discrete model.")
        seen = read_evid(path, model)
        return {model.variables[index]: model.states[index][seen[index]] for index in seen}
    evidence = _read_json(path) if suffix == ".json" else read_yaml(path)
    if not isinstance(evidence, dict | None):
        raise InputError(
            f"{path}: evidence is a mapping, such as `Rain: yes`, in JSON or YAML. "
            "The name of a UAI evidence file must end in .evid."
        )
    return evidence or {}


def read_evid(path: Path, model: DiscreteModel) -> dict[int, int]:
    """Read a count and then pairs of variable and state."""
    file = NumberFile(path)
    if not len(file.numbers):
        return {}
    # Older files put a number of cases first, which makes the count of numbers even.
    if (
        len(file.numbers) % 2 == 0
        and file.numbers[0] == 1
        and (len(file.numbers) > 2 or not file.numbers[1])
    ):
        file.take(1, "the number of cases")
    return read_pairs(file, model, "observations", "an observed variable", "observed")


def read_pairs(
    file: NumberFile, model: DiscreteModel, plural: str, singular: str, verb: str
) -> dict[int, int]:
    """Read the rest of a file: a count, and then pairs of variable and state."""
    seen, size = dict[int, int](), model.own_count
    for _ in range(file.whole(f"the number of {plural}", 0, size)):
        variable = file.whole(singular, 0, size - 1)
        if variable in seen:
            raise file.fault(file.taken - 1, f"variable {variable} is {verb} twice.")
        last = len(model.states[variable]) - 1
        seen[variable] = file.whole(f"the state of variable {variable}", 0, last)
    file.finish()
    return seen


def _read_json(path: Path) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"{path}: the key {key!r} is given twice.")
        return {key: str(seen).lower() if isinstance(seen, bool) else seen for key, seen in pairs}

    text = read_text(path, MAX_YAML_BYTES)
    try:
        return json.loads(text, object_pairs_hook=mapping, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise fault_at(path, error.lineno, f"this is not JSON: {error.msg}.") from None
    except RecursionError:
        raise InputError(f"{path}: its values are nested too deeply.") from None


def read_query(path: Path, model: DiscreteModel) -> list[int]:
    """Read a count, and then the variables that marginal MAP maximises over."""
    file, size = NumberFile(path), model.own_count
    asked: dict[int, None] = {}
    for _ in range(file.whole("the number of query variables", 1, size)):
        if (variable := file.whole("a query variable", 0, size - 1)) in asked:
            raise file.fault(file.taken - 1, f"variable {variable} is listed twice.")
        asked[variable] = None
    file.finish()
    return list(asked)


def query_beside(model: DiscreteModel) -> list[str]:
    """Return the variables of the `.query` file beside a UAI model, or none."""
    source = model.source
    if not source or format_suffix(source) != ".uai" or not (path := file_beside(source, ".query")):
        return []
    asked = [model.variables[variable] for variable in read_query(path, model)]
    logging.getLogger(__name__).warning(
        "Asking for the %d variables in %s, which lies beside the model.", len(asked), path.name
    )
    return asked
