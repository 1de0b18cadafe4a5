"""An object of a user's: a model, a method, a proposal or some functions of draws.

One that is named as FILE.py:NAME or package.module:NAME reaches a worker by being imported there.
Any other reaches it as a copy. Either must then be seen to behave as it does here.
"""

import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from harness.errors import InputError
from harness.problems.digest import digest_of
from harness.problems.user_code.files import content_hash, package_digest
from harness.problems.user_code.libraries import package_of
from harness.problems.user_code.probes import (
    Behaviour,
    Probe,
    behave_alike,
    behaviour_digest,
    seeded_globals,
)
from harness.problems.user_code.recipe import Recipe
from harness.problems.user_code.scope import Scope

MAX_SENT_BYTES = 64 * 2**20  # of files, which go with each trial; more needs a shared disk
MAX_KEPT_OBJECTS = 4  # by a worker: a trial's model, expectations and method, and one to spare

type FileHashes = Mapping[str, str]


class UserObject:
    """`value` is what `adopt` made of the user's object. Use it within `with self.scope`."""

    def __init__(self, recipe: Recipe, scope: Scope | None, fetch: Callable[[], Any]) -> None:
        self._recipe, self._scope = recipe, scope
        self._contents: dict[str, bytes] = {}
        self.label, self.name = recipe.label, recipe.name
        with self.scope, redirect_stdout(sys.stderr):  # standard output is for tables and JSON
            self._given = fetch()
            self.value = recipe.adopt(self._given) if recipe.adopt else self._given
        if isinstance(self.value, ProbedModel) and self.value is not self._given:
            self.value.source = self

    @classmethod
    def of(
        cls,
        given: Any,
        folder: Path = Path(),
        *,
        adopt: Callable[[Any], Any] | None = None,
        probe: Probe | None = None,
    ) -> Self:
        """Take a reference, an entry point or an object. `probe` is given the `value`."""
        recipe = Recipe.of(given, folder, adopt, probe)
        return cls._from_file(recipe) if recipe.is_named else cls(recipe, None, lambda: given)

    @classmethod
    def _from_file(cls, recipe: Recipe) -> Self:
        scope = recipe.new_scope()
        return cls(recipe, scope, lambda: recipe.run(scope))

    @property
    def scope(self) -> AbstractContextManager[None]:
        return self._scope or nullcontext()

    @cached_property
    def behaviour(self) -> Behaviour:
        """What the probe returns. Nothing, if there is no probe or it does not repeat itself."""
        first = self._probed()
        return first if behave_alike(first, self._probed()) else []

    def _probed(self) -> Behaviour:
        if self._recipe.probe is None:
            return []
        with self.scope, redirect_stdout(sys.stderr), np.errstate(all="ignore"), seeded_globals():
            return self._recipe.probe(self.value)

    @property
    def digest(self) -> str:
        """A hash of its behaviour, and of the code and data that it has read so far."""
        behaviour = behaviour_digest(self.behaviour)
        read = sorted(filter(None, self.files().values()))
        return digest_of(self.name, behaviour, read, self._content_digest)

    @cached_property
    def _content_digest(self) -> str:
        from harness.problems.user_code.copies import content_digest

        if self._recipe.module:  # a package can be installed again under the same version
            with self.scope:
                return package_digest(package_of(self._recipe.module))
        return "" if self._recipe.file else content_digest(self._given)

    def files(self) -> FileHashes:
        """Return a hash of each file that its code has imported or opened."""
        return self._scope.files.hashes() if self._scope else {}

    def add_files(self, hashes: FileHashes) -> None:
        """Note what another process saw its code read, so that those files travel with it."""
        if self._scope:
            self._scope.files.add_known(hashes)

    def changed(self, hashes: FileHashes) -> list[str]:
        """Name those of some `files` that are no longer as they were."""
        folder = self._recipe.folder
        return [name for name, known in hashes.items() if content_hash(folder / name) != known]

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        behaviour, hashes = self.behaviour, self.files()
        # The first reading is kept, so that an edit cannot reach a study that is running.
        for name in sorted(hashes, key=lambda name: not name.endswith(".py")):
            path, room = self._recipe.folder / name, MAX_SENT_BYTES - self._sent_bytes()
            if name not in self._contents and path.is_file() and path.stat().st_size <= room:
                self._contents[name] = path.read_bytes()
        return _arrive, (self._recipe, hashes, dict(self._contents), self._copy, behaviour)

    def _sent_bytes(self) -> int:
        return sum(map(len, self._contents.values()))

    @cached_property
    def _copy(self) -> bytes | None:
        from harness.problems.user_code.copies import copy_of

        try:
            return copy_of(self._given)
        except Exception as error:
            if self._recipe.is_named:
                return None
            raise InputError(
                f"{self.label} cannot be sent to a worker process: {error}. "
                "Put it in a file, and name it as FILE.py:NAME."
            ) from None


class ProbedModel:
    """A model that is code, not tables. One made from a user's object travels as that does."""

    name: str
    source: UserObject | None = None
    origin: str | None = None  # a hash of its name and parameters, for a model of the catalog
    _made_from: tuple["ProbedModel", dict[str, Any]] | None = None

    def probe(self) -> Behaviour:
        raise NotImplementedError

    @cached_property
    def digest(self) -> str:
        return self.origin or behaviour_digest(
            self.source.behaviour if self.source else self.probe()
        )

    def replaced(self, fields: dict[str, Any]) -> Self:
        """Return a copy with other arrays of data, which shares all else and travels as both."""
        twin, data = object.__new__(type(self)), list(fields.values())
        vars(twin).update(vars(self), **fields, _made_from=(self, fields))
        twin.origin = digest_of(self.origin or self.name, *data)
        vars(twin)["digest"] = digest_of(self.digest, *data)
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._made_from:
            return type(self).replaced, self._made_from
        return (getattr, (self.source, "value")) if self.source else super().__reduce_ex__(protocol)


_arrived: dict[str, UserObject] = {}


def _arrive(
    recipe: Recipe,
    hashes: FileHashes,
    contents: Mapping[str, bytes],
    copy: bytes | None,
    behaviour: Behaviour,
) -> UserObject:
    """Make the object in a worker, once for each time that it was loaded."""
    if (found := _arrived.pop(recipe.token, None)) is None:
        is_at_hand = all(content_hash(recipe.folder / name) == hashes[name] for name in contents)
        found = _remade(recipe if is_at_hand else recipe.laid_out(contents), copy, behaviour)
        found.add_files(hashes)
    _arrived[recipe.token] = found
    if len(_arrived) > MAX_KEPT_OBJECTS:
        del _arrived[next(iter(_arrived))]
    return found


def _remade(recipe: Recipe, copy: bytes | None, behaviour: Behaviour) -> UserObject:
    """The copy serves where the file cannot, as when it draws its data with no seed."""
    ways: list[Callable[[], UserObject]] = []
    # If its probe does not repeat itself, nothing could show that the file gave the same again.
    if recipe.is_named and (behaviour or not recipe.probe or not copy):
        ways.append(lambda: UserObject._from_file(recipe))
    if copy:
        ways.append(lambda: UserObject(recipe, recipe.new_scope(), lambda: pickle.loads(copy)))
    failure = InputError(
        f"{recipe.label} gives other numbers in a worker process than here. Seed any random data "
        "that it makes, and reload any module that you have edited since you imported it."
    )
    for way in ways:
        try:
            made = way()
        except InputError as error:
            failure = error
            continue
        if not behaviour or behave_alike(behaviour, made._probed()):
            made.behaviour = behaviour
            return made
    raise failure
