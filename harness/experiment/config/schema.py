"""The schema of a study's config, and refusals that say where in it the fault lies."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from harness.checking.second_opinion import Check
from harness.errors import InputError, did_you_mean
from harness.experiment.config.grids import MAX_GRID_POINTS
from harness.experiment.config.paths import names_fit
from harness.problems.formats.text import typed_path
from harness.problems.load import as_evidence
from harness.problems.numbers import Count, Whole

MIN_MEMORY = 16 * 10**6
DEFAULT_TRIAL_SECONDS = 600.0
SET_UP_SECONDS = 60.0
MAX_CASES = 1_000_000
# Of the chain that smooths each hidden draw. The first few remove most of the noise that it can.
# What a long one leaves is so skewed that two standard errors no longer make a 95% interval.
SWEEPS = 3
_NAMING_KEYS = ("name", "label", "variables", "observe", "problems")  # here `null` is a name
_PLAINER = {
    "missing": "is missing",
    "too_short": "is empty",
    "int_parsing_size": "is too large",
    "dict_type": "must be a mapping",
}


def _listed(given: object) -> object:
    if isinstance(given, Mapping) and list(given) == ["grid"]:
        given = given["grid"]
    return list(given) if isinstance(given, list | tuple | range) else [given]


def _counted(given: object) -> object:
    """Spell out `{count: N}`, the first N seeds, or `{first: M, count: N}`."""
    if not isinstance(given, Mapping) or "grid" in given:
        return given
    seeds = checked(SeedRange, given, Source("", Path()))
    return range(seeds.first, seeds.first + seeds.count)


def _distinct[T](values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError("lists the same value twice")
    return values


def _enough_memory(size: int) -> int:
    if size < MIN_MEMORY:
        raise ValueError(f"{size} bytes is too little. Give a unit, as in 500MB or 4GiB")
    return size


def _share_or_count(number: float) -> float:
    if number > 1 and not number.is_integer():
        raise ValueError("is a share up to 1, or a whole number of leaves")
    return number


def _spelt_check(given: object) -> str:
    word = str(given).casefold()
    return {"yes": "true", "on": "true", "no": "false", "off": "false"}.get(word, word)


def _folded(given: object) -> str:
    return str(given).casefold()


def _spelt_cases(given: object) -> object:
    """A mapping asks for a simulation, and so does a bare count. All else is a table."""
    if isinstance(given, int) or (isinstance(given, str) and given.isdecimal()):
        given = {"simulate": given}
    return checked(Simulation, given, Source("", Path())) if isinstance(given, Mapping) else given


type Some[T] = Annotated[list[T], BeforeValidator(_listed), Field(min_length=1)]
Positive = Annotated[float, Field(gt=0, le=1e9)]
Text = Annotated[str, Field(min_length=1)]
Threads = Annotated[Count, Field(le=1024)]
Samples = Annotated[Count, Field(le=10**15)]
CheckChoice = Annotated[Check, BeforeValidator(_spelt_check)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @classmethod
    def spelled_out(cls, given: Any) -> Any:
        """Return the mapping that a short form stands for."""
        return given

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        given = cls.spelled_out(given)
        if not isinstance(given, Mapping):
            raise ValueError(f"must be a mapping, with keys from {', '.join(cls.model_fields)}")
        for key in given:
            if key not in cls.model_fields and cls.model_config["extra"] == "forbid":
                advice = did_you_mean(str(key), cls.model_fields)
                raise ValueError(f"there is no key {key!r}. {advice}")
        return {key: value for key, value in given.items() if not cls._is_left_blank(key, value)}

    @classmethod
    def _is_left_blank(cls, key: str, value: object) -> bool:
        blanks = ("",) if key in _NAMING_KEYS else ("", "null", "~")
        is_blank = value is None or (isinstance(value, str) and value in blanks)
        return key in cls.model_fields and is_blank


class SeedRange(Section):
    first: Whole = 0
    count: Annotated[Count, Field(le=MAX_GRID_POINTS)]


class Budgets(Section):
    samples: Annotated[Some[Samples], AfterValidator(_distinct)] | None = None
    seconds: Annotated[Some[Positive], AfterValidator(_distinct)] | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.samples is None) == (self.seconds is None):
            raise ValueError("give either samples or seconds")
        return self


class Effort(Section):
    """What one query may spend. With no budget, the method has a default."""

    samples: Samples | None = None
    seconds: Positive | None = None
    seed: Whole = 0
    threads: Threads = 1
    check: CheckChoice = Check.ANY


class Limits(Section):
    seconds: Positive | None = None
    memory: Annotated[ByteSize, AfterValidator(_enough_memory)] = ByteSize(4 * 2**30)
    truth_seconds: Positive = 120.0
    study_seconds: Positive | None = None

    def trial_seconds(self, budget_seconds: float | None) -> float:
        if budget_seconds is None:
            return self.seconds or DEFAULT_TRIAL_SECONDS
        return self.seconds or SET_UP_SECONDS + 3 * budget_seconds


class Simulation(Section):
    simulate: Annotated[Count, Field(ge=2, le=MAX_CASES)]
    leaves: Annotated[Positive, AfterValidator(_share_or_count)] | None = None
    observe: Annotated[list[str], BeforeValidator(_listed)] | None = None
    sweeps: Annotated[Whole, Field(le=10**6)] = SWEEPS


class ProblemEntry(Section):
    """Any other key is a parameter of the model."""

    model_config = ConfigDict(extra="allow")

    model: Any
    name: Text | None = None
    evidence: Annotated[dict[Any, Any] | None, BeforeValidator(as_evidence)] = None
    evidence_file: Text | Path | None = None
    random_evidence: dict[str, Some[Any]] | None = None
    task: Text = "marginals"
    variables: Some[str] | None = None
    expectations: Any = None
    top: Count | None = None
    cases: Annotated[Any, BeforeValidator(_spelt_cases)] = None
    truth: Annotated[Literal["auto", "none"], BeforeValidator(_folded)] = "auto"
    replicates: Count | None = None
    reference: Text | Path | None = None
    seed: Annotated[Some[Whole], BeforeValidator(_counted)] | None = None

    @classmethod
    def spelled_out(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping) else {"model": given}


class MethodEntry(Section):
    """Any other key is an option of the method."""

    model_config = ConfigDict(extra="allow")

    method: Any
    label: Text | None = None
    budget: Budgets | None = None
    replicates: Count | None = None
    threads: Some[Threads] | None = None
    problems: Some[Text] | None = None
    check: Annotated[Some[CheckChoice], AfterValidator(_distinct)] = Field([Check.NONE])

    @classmethod
    def spelled_out(cls, given: Any) -> Any:
        entry = given if isinstance(given, Mapping) else {"method": given}
        if names_fit(named := entry.get("method", "")):
            label = entry.get("label") or Path(named).name
            return {**entry, "method": "stored-draws", "file": str(named), "label": label}
        return entry


class Config(Section):
    name: Annotated[Text, Field(max_length=120)] | None = None
    seed: Whole = 0
    replicates: Count = 10
    budget: Budgets = Field(default_factory=lambda: Budgets(samples=[10_000]))
    threads: Threads = 1
    tolerance: Positive | None = None
    relative_tolerance: Positive | None = None
    limits: Limits = Field(default_factory=Limits)
    problems: Some[ProblemEntry]
    methods: Some[MethodEntry]


@dataclass(frozen=True)
class Source:
    """Where a config came from. A config that the user never saw has no title."""

    title: str
    folder: Path
    file: Path | None = None

    def place(self, key: str) -> str:
        return ", ".join(filter(None, (self.title, key))) if self.title else ""

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if place := self.place(key):
                error.args = (f"{place}: {error}",)
            raise


def checked[S: Section](section: type[S], given: object, source: Source) -> S:
    try:
        return section.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
    steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"]]
    key = "".join(steps).lstrip(".")
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] in _PLAINER:
        message = _PLAINER[fault["type"]]
    elif isinstance(fault["input"], str | int | float) and fault["type"] != "value_error":
        message += f", not {fault['input']!r}"
    place = source.place(key) or key.removesuffix("[0]").rpartition(".")[2]
    raise InputError(f"{place}: {message}{'' if message.endswith(('?', '.')) else '.'}")


def read_config(config: str | PathLike[str] | Mapping[str, Any]) -> tuple[Config, Source]:
    if isinstance(config, Mapping):
        source = Source("the config", Path())
        return checked(Config, config, source), source
    from harness.problems.formats.yaml_text import read_yaml

    path = typed_path(config)
    source = Source(str(path), path.parent, path)
    parsed = checked(Config, read_yaml(path), source)
    return parsed.model_copy(update={"name": parsed.name or path.stem}), source
