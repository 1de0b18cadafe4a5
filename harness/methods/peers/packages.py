"""Peers that live in optional packages."""

from importlib.metadata import PackageNotFoundError, distribution


def missing(package: str) -> str | None:
    """Return the reason to decline, if the package is not installed."""
    try:
        distribution(package)
    except PackageNotFoundError:
        return f"needs another package: pip install {package}"
    return None
