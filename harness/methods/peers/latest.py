"""What a peer compiled for one problem, kept for its next replicate."""

from collections.abc import Callable


class Latest[T]:
    """Keeps the last thing built, as a worker runs a problem's replicates one after another."""

    _key: object = None

    def get(self, key: object, build: Callable[[], T]) -> T:
        if key != self._key:
            self._built, self._key = build(), key
        return self._built
