"""Another program as a method, by the protocol of the UAI 2022 inference competition."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

import numpy as np
from numpy.random import SeedSequence
from pydantic import Field, PrivateAttr, field_validator, model_validator

from harness.diagnostics.codes import Code
from harness.errors import Declined, HarnessError
from harness.estimate import Doubt, Estimate
from harness.kernels.compiler import untimed
from harness.methods.users.command_files import Program, with_paths
from harness.methods.users.command_process import Ending, run_program
from harness.methods.users.explanations import with_true_values
from harness.problems.digest import digest_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.solutions import BadSolution, CutOff, Solutions
from harness.problems.formats.writing import uai_instance
from harness.problems.tasks import MARGINAL_MAP
from harness.problems.user_code.recipe import SCRATCH_VARIABLE
from harness.running.budget import Budget
from harness.running.method import Guarantee, Method, Run, SingleCall, Trait
from harness.running.worker_loop import LIMIT_VARIABLE
from harness.running.workers import THREAD_VARIABLES, LimitExceeded

type UaiTask = Literal["PR", "MAR", "MPE", "MMAP"]

SAMPLES_A_SECOND = 1000  # so the default budget buys 10 s, and the reuse probe stays short
LIMIT_SHARE = 0.9  # of a worker's limit; the rest is for ending the program and reading its result
UNGUARDED_SECONDS = 60.0  # the limit outside a worker, as in `verify`
ENDED = "It was ended when its time was up, and its last whole solution counts."
CUT_OFF = "Its last solution is cut off, so the one before counts."
_PLACEHOLDER = re.compile(r"(?<!\$)\{(model|evidence|query|task|result|seconds|samples|seed)\}")

_instance = lru_cache(maxsize=1)(uai_instance)  # a worker runs a problem's replicates in a row


class ProgramFault(HarnessError):
    """The program crashed, or wrote what is no solution."""


class Unanswered(ProgramFault):
    """It did not begin a solution, as when it does not know the task."""


class _Option:
    """Lets an option stand for what is a class's constant in other methods."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __get__(self, method: Any, owner: Any) -> Any:
        return getattr(method, self._field) if method else owner.model_fields[self._field].default


class Command(Method[DiscreteProblem]):
    """Your own program, by the UAI competitions' protocol."""

    name = "command"
    tasks = ("marginals", "map", "marginal-map")
    guarantee = _Option("claimed_guarantee")
    traits = _Option("claimed_traits")
    default_seconds = 10.0
    is_foreign = True

    run: tuple[str, ...] = ()
    ask: tuple[UaiTask, ...] = ("PR", "MAR", "MPE")
    claimed_guarantee: Guarantee = Field(Guarantee.APPROXIMATE, alias="guarantee")
    claimed_traits: tuple[Trait, ...] = Field((), alias="traits")

    _program: Program = PrivateAttr()

    @field_validator("run", mode="before")
    @classmethod
    def _as_words(cls, run: Any) -> Any:
        if not isinstance(run, list | tuple):
            raise ValueError('there is no shell, so give a list of words: [./solver, "{model}"]')
        return with_paths(list(map(_word, run)), Path(), str)

    @field_validator("ask", "claimed_traits", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _find_program(self) -> Self:
        if self.run:
            self._program = Program(self.run)
        return self

    @property
    def digest(self) -> str:
        """Files go by their names, so a project that is moved keeps its seeds and its results."""
        names = with_paths(self.run, Path("/"), lambda path: path.name)
        return digest_of(self.name, self.model_dump(mode="json") | {"run": names})

    @property
    def sources(self) -> tuple[Any, ...]:
        return (self._program,) if self.run else ()

    @property
    def title(self) -> str:
        """The program's name, with that of the script which it is given."""
        files = [word for word in self.run[1:2] if word.startswith("/")]
        return " ".join(Path(word).name for word in (*self.run[:1], *files))

    def __str__(self) -> str:
        return f"{self.name}({self.title})" if self.run else self.name

    def declines(self, problem: DiscreteProblem) -> str | None:
        if not self.run:
            return 'needs a program, as in run: [./solver, "{model}", "{evidence}", "{task}"]'
        return None if self._asked(problem) else f"is not asked for {problem.task}: see `ask`"

    def _asked(self, problem: DiscreteProblem) -> Sequence[str]:
        """PR is first, so that a solver which lacks it keeps the whole budget for MAR."""
        if problem.task == MARGINAL_MAP:
            return ["MMAP"] * ("MMAP" in self.ask or "ask" not in self.model_fields_set)
        if problem.task.is_optimum:
            return [task for task in ("MPE", "MMAP") if task in self.ask][:1]
        return [task for task in ("PR", "MAR") if task in self.ask]

    @property
    def _takes_samples(self) -> bool:
        return any("samples" in _PLACEHOLDER.findall(word) for word in self.run)

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        if self._takes_samples and not budget.samples:
            raise Declined("has {samples} in `run`, so it needs a budget of samples")
        number = int(np.random.default_rng(seed).integers(1, 2**31))
        return SingleCall(lambda: self._answer(problem, budget, number))

    def _answer(self, problem: DiscreteProblem, budget: Budget, seed: int) -> Estimate:
        tasks, found, failures = self._asked(problem), {}, {}
        limit = LIMIT_SHARE * float(os.environ.get(LIMIT_VARIABLE, UNGUARDED_SECONDS))
        seconds = budget.seconds or max((budget.samples or 0) / SAMPLES_A_SECOND, len(tasks))
        seconds = limit if self._takes_samples else min(seconds, limit)
        spent, notes = 0.0, list[str]()
        for done, task in enumerate(tasks):
            left = len(tasks) - done
            # Under a budget of samples, nothing that a program is told may rest on the clock.
            share = max(seconds / len(tasks), (seconds - spent) / left if budget.seconds else 0)
            call = _Call(self._program, problem, budget, task, seed, share, (limit - spent) / left)
            try:
                found[task] = call.solution()
                notes += call.notes
            except (Unanswered, LimitExceeded) as error:
                failures[task] = error
            spent += call.spent
        if not found:
            if isinstance(failure := failures[tasks[-1]], Unanswered) and tasks[-1] not in self.ask:
                raise Declined(f"does not seem to do {tasks[-1]}. {failure}")
            raise failure
        estimate = Estimate(
            values=found.get("MAR"),
            log_evidence=found["PR"] + _instance(problem).log_constant if "PR" in found else None,
            assignment=found.get("MPE", found.get("MMAP")),
            exact=self.guarantee == Guarantee.EXACT and not notes,
            doubts=tuple(
                Doubt(Code.NO_ANSWER, f"No {task} (`ask: {next(iter(found))}` skips it): {error}")
                for task, error in failures.items()
            ),
            notes=tuple(dict.fromkeys(notes)),
            samples=(budget.samples or 0) * self._takes_samples,
        )
        return estimate if estimate.assignment is None else with_true_values(problem, estimate)


def _word(given: Any) -> Any:
    """YAML reads a bare {model} as a mapping."""
    if isinstance(given, Mapping) and len(given) == 1 and not any(given.values()):
        return f"{{{next(iter(given))}}}"
    return str(given) if isinstance(given, int | float | os.PathLike) else given


@dataclass
class _Call:
    """The program on one task. It is ended after `seconds` if it has a solution, or at `limit`."""

    program: Program
    problem: DiscreteProblem
    budget: Budget
    task: str
    seed: int
    seconds: float
    limit: float
    spent: float = 0.0
    notes: tuple[str, ...] = ()
    ending: Ending = Ending(None, "")  # noqa: RUF009

    def solution(self) -> Any:
        root = os.environ.get(SCRATCH_VARIABLE)
        if root:
            Path(root).mkdir(mode=0o700, exist_ok=True)
        with TemporaryDirectory(prefix="pgm-harness-", dir=root) as folder:
            written, in_hand = self._run(Path(folder), Path(root or folder))
        ending, asked = self.ending, f"Asked for {self.task}, the program"
        if ending.is_signalled or (ending.status and written):
            raise ProgramFault(ending.with_errors(f"{asked} {ending}."))
        if ending.status is None and in_hand is not None:
            self.notes = (ENDED,)
            with suppress(BadSolution):  # it may have been ended while it rewrote its file
                return written.last(self.task) if written else in_hand
            return in_hand
        if written:
            try:
                solution = written.last(self.task)
                self.notes = (CUT_OFF,) * written.was_cut
                return solution
            except BadSolution as error:
                message = f"{asked} {ending}, and its solution {error}."
                raise ProgramFault(ending.with_errors(message)) from None
        if ending.status is None:
            message = f"was ended after {self.spent:.3g} s with no solution for {self.task}."
            raise LimitExceeded(ending.with_errors(message))
        message = f"{asked} {ending}, and wrote no {self.task} to RESULT or standard output."
        raise Unanswered(ending.with_errors(message))

    def _run(self, folder: Path, scratch: Path) -> tuple[Solutions | None, Any]:
        """Return what it wrote for the task in the end, and the solution that it was ended on."""
        with untimed():
            texts = self._write_inputs(folder)
            words = self.program.at_hand(folder / "program")
        result, printed, in_hand = Path(texts["result"]), Solutions(self.problem), None

        def outputs() -> Sequence[Solutions]:
            (filed := Solutions(self.problem)).feed_file(result, self.task)
            return filed, printed

        def is_due(seconds: float) -> bool:
            nonlocal in_hand
            self.spent = seconds
            # A result file may lie in memory, and an endless one would fill the disk.
            is_flooding = result.is_file() and result.stat().st_size > self.budget.memory
            if seconds < min(self.seconds, self.limit) and not is_flooding:
                return False
            for output in (output for output in outputs() if self.task in output.tasks):
                try:
                    in_hand = output.last(self.task)
                    return True
                except BadSolution as fault:
                    if not isinstance(fault, CutOff):
                        return True
            return is_flooding or seconds >= self.limit

        words = [_PLACEHOLDER.sub(lambda found: texts[found[1]], word) for word in words]
        environment = self._environment(texts)
        self.ending = run_program(words, environment, folder, scratch, printed.feed, is_due)
        for output in outputs():
            if self.ending.status is not None:
                output.finish()
            if self.task in output.tasks:
                return output, in_hand
        return None, in_hand

    def _write_inputs(self, folder: Path) -> dict[str, str]:
        """Return the placeholders' texts. Older solvers write MODEL.TASK, so that is RESULT."""
        model, instance = folder / "model.uai", _instance(self.problem)
        for suffix, text in instance.texts.items():
            Path(f"{model}{suffix}").write_text(text)
        return {
            "model": str(model),
            "evidence": f"{model}.evid",
            "query": f"{model}.query",
            "result": f"{model}.{self.task}",
            "task": self.task,
            "seconds": str(max(int(self.seconds), 1)),  # solvers read a whole number
            "samples": str(self.budget.samples),
            "seed": str(self.seed),
        }

    def _environment(self, texts: Mapping[str, str]) -> dict[str, str]:
        ours = (SCRATCH_VARIABLE, LIMIT_VARIABLE)
        return {name: text for name, text in os.environ.items() if name not in ours} | {
            "MODEL": texts["model"],
            "EVID": texts["evidence"],
            "QUERY": texts["query"],
            "RESULT": texts["result"],
            "TIMESEC": texts["seconds"],
            "MEMKB": str(self.budget.memory // 1024),
            "PYTHONPATH": self.program.python_path,
            **dict.fromkeys(THREAD_VARIABLES, str(self.budget.threads)),
        }
