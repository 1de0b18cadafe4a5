"""The one resolver of a method as a user names it.

That is a built-in name, a plugin's name, FILE.py:NAME, package.module:NAME, or an object.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import InputError
from harness.experiment.config.paths import rebased_option, with_variables
from harness.methods import plugins, registry
from harness.problems.tasks import PAIRS, Kind, Pair, Task
from harness.problems.user_code.recipe import is_module_reference, is_reference
from harness.running.method import Method

if TYPE_CHECKING:
    from harness.methods.users.calls import UserMethod


@dataclass(frozen=True)
class Choice:
    """A method before its options are set. A built-in name can be one algorithm for each pair."""

    label: str
    folder: Path = Path()  # what files among its options are relative to
    adapter: "UserMethod | None" = None

    @property
    def pairs(self) -> list[Pair]:
        if self.adapter is None:
            return registry.pairs_of(self.label)
        return [pair for pair in PAIRS if self.adapter.serves(*pair)]

    def option_names(self, kind: Kind, task: Task) -> list[str]:
        return (self.adapter or registry.method_class(self.label, kind, task)).option_names()

    def make(self, kind: Kind, task: Task, options: Mapping[str, Any] | None = None) -> Method:
        """Return the method with its options checked. They may be given as text."""
        if self.adapter is None:
            return registry.make_method(self.label, kind, task, self.settings(options or {}))
        return self.adapter.with_options(self.settings(options or {}))

    def settings(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: None
            if isinstance(text, str) and text == "null"
            else rebased_option(name, text, self.folder)
            for name, text in options.items()
        }


def resolve(given: Any, folder: Path = Path(), pairs: Sequence[Pair] = ()) -> Choice:
    """Files and modules are looked for from `folder`. A refusal suggests a method for `pairs`."""
    if isinstance(given, str) and not (is_reference(given) or is_module_reference(given)):
        if given in registry.names():
            return Choice(given, folder)
        if given in plugins.names():
            return Choice(given, folder, plugins.plugin(given))
        raise registry.unknown_method(given, pairs, list(plugins.names()))
    if not (isinstance(given, str | Method) or callable(given)):
        raise InputError(
            "a method is a name, FILE.py:NAME, package.module:NAME, a function or a "
            f"harness.Method, not {given!r}."
        )
    from harness.methods.users.function import adapter_for

    if isinstance(given, str):
        return Choice(Path(given).name, folder, adapter_for(with_variables(given), folder))
    adapter = adapter_for(given, folder)
    return Choice(adapter.name, folder, adapter)
