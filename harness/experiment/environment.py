"""The software and the hardware that a trial runs on."""

import platform
import re
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from harness.problems.digest import digest_of, source_digest

_PACKAGE = Path(__file__).parents[1]
# These only present results, so a change to them leaves stored trials good.
_PRESENTATION = ("cli", "api", "report", "scoring")
NUMERICAL_PACKAGES = (
    *("pgm-harness", "numpy", "scipy", "numba", "llvmlite", "pandas", "highspy", "opt-einsum"),
    *("arviz", "arviz-stats", "pgmpy", "pymc", "pytensor", "statsmodels"),
)
PEER_PACKAGES = ("pyagrum", "dwave-samplers", "pytoulbar2", "emcee", "nutpie", "scikit-learn")


@cache
def versions(packages: tuple[str, ...]) -> dict[str, str]:
    """Return the versions of those packages that are installed."""
    found = {}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


@cache
def _own_source() -> str:
    """Hash our own code, which can change while its version number does not."""
    files = _PACKAGE.rglob("*.py")
    return source_digest(
        file for file in files if file.relative_to(_PACKAGE).parts[0] not in _PRESENTATION
    )


def software(*, with_peers: bool) -> dict[str, str]:
    return {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "harness-source": _own_source(),
        **versions(NUMERICAL_PACKAGES + (PEER_PACKAGES if with_peers else ())),
    }


def installed_digest() -> str:
    """Hash all that is installed, since users' code can import any of it.

    A package from a folder or a repository can be installed again with no change of version, so
    it goes by its list of files, which holds their hashes.
    """
    packages = set()
    for package in metadata.distributions():
        files = package.read_text("direct_url.json") and package.read_text("RECORD")
        packages.add(f"{package.name} {package.version} {files}")
    return digest_of(sorted(packages))


@cache
def processor() -> str:
    """A virtual machine may give one name to several generations, so add the compiler's."""
    return f"{_brand()} ({get_host_cpu_name()})"


def _brand() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1].strip()
    return platform.processor() or platform.machine()
