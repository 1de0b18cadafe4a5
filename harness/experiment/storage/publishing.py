"""The files that users read, written from what the store holds."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError
from harness.experiment.storage.folder import CONFIG_NAME, MANIFEST_NAME, claimed, staged, stored_in
from harness.experiment.storage.records import Contents
from harness.experiment.storage.store import Store, open_store
from harness.problems.digest import digest_of
from harness.scoring.study import Study

if TYPE_CHECKING:
    from harness.scoring.tables import Scores

REPORT_NAME = "report.html"


def begin(store: Store, contents: Contents, folder: Path) -> None:
    store.begin(contents)
    # An earlier config.yaml stays with the tables that it describes, until both are replaced.
    if not (folder / "summary.csv").exists():
        with staged(folder) as stage:
            _write_description(contents, folder, stage)


def _write_description(study: Study | Contents, folder: Path, stage: Path) -> None:
    if _holds_edited_config(folder, study.config_text):
        names = (f"config.edited-{number}.yaml" for number in count(1))
        kept = folder / next(name for name in names if not (folder / name).exists())
        (folder / CONFIG_NAME).rename(kept)
        logging.getLogger(__name__).warning("Your edited %s is kept as %s.", CONFIG_NAME, kept)
    (stage / CONFIG_NAME).write_text(study.config_text, "utf-8")
    (stage / MANIFEST_NAME).write_text(json.dumps(study.manifest, indent=2) + "\n", "utf-8")


def _holds_edited_config(folder: Path, new_text: str) -> bool:
    """The manifest has the hash of the config that was written with it."""
    if not (folder / CONFIG_NAME).is_file():
        return False
    text, written = (folder / CONFIG_NAME).read_text("utf-8", "replace"), None
    with suppress(OSError, ValueError, KeyError, TypeError):
        written = json.loads((folder / MANIFEST_NAME).read_bytes())["config_hash"]
    return text != new_text and digest_of(text) != written


def publish(study: Study, folder: Path) -> "Scores":
    from harness.report.files import write_tables
    from harness.report.page import write_page
    from harness.scoring.tables import score

    scores = score(study)
    with staged(folder) as stage:
        write_tables(scores, stage)
        _write_description(study, folder, stage)
        # The tables do not wait for the page, and an old page must not stand beside them.
        (folder / REPORT_NAME).unlink(missing_ok=True)
    with staged(folder) as stage:
        write_page([scores], stage / REPORT_NAME)
    return scores


def rebuild(folders: Sequence[Path], page: Path | None) -> Path:
    """Rebuild one study's files in place, or write one page for several, and return the page."""
    if page is None and len(folders) == 1:
        stored_in(folders[0])
        with claimed(folders[0]) as store:
            publish(_started(store, folders[0]), folders[0])
        return folders[0] / REPORT_NAME
    with opened(folders) as studies:
        return write_comparison(studies, folders[0], page)


@contextmanager
def opened(folders: Sequence[Path]) -> Iterator[list["Scores"]]:
    """Score the folders' studies. Their trials can be loaded until the block ends."""
    from harness.scoring.tables import score

    paths = [stored_in(folder) for folder in folders]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("the same folder is named twice.")
    with ExitStack() as held:
        stores = [held.enter_context(open_store(path, writing=False)) for path in paths]
        yield [
            replace(score(_started(store, folder)), label=label)
            for store, folder, label in zip(stores, folders, _labels(folders), strict=True)
        ]


def _labels(folders: Sequence[Path]) -> list[str]:
    """Return the shortest ends of the folders' paths that tell them apart."""
    if len(folders) == 1:
        return [""]
    paths = [Path(os.path.normpath(folder.absolute())).parts for folder in folders]
    for depth in range(1, max(map(len, paths)) + 1):
        labels = [str(Path(*parts[-depth:])) for parts in paths]
        if len(set(labels)) == len(labels):
            break
    return labels


def write_comparison(studies: Sequence["Scores"], folder: Path, page: Path | None) -> Path:
    """Write the page to the named file or, with none named, into the folder."""
    from harness.report.page import write_page

    if page is not None and not _is_replaceable(page):
        raise InputError(f"{page} exists, and was left as it is. Remove it, or name another file.")
    page = page or _comparison_page(folder)
    page.parent.mkdir(parents=True, exist_ok=True)
    write_page(studies, page)
    with page.open("ab") as file:
        file.write(_seal(page.read_bytes()))
    return page


def _comparison_page(folder: Path) -> Path:
    names = ("comparison.html" if n == 1 else f"comparison-{n}.html" for n in count(1))
    return next(folder / name for name in names if _is_replaceable(folder / name))


def _is_replaceable(page: Path) -> bool:
    """Tell whether the name is free, or holds a page exactly as we wrote it."""
    if not page.is_file():
        return not page.exists()
    content, size = page.read_bytes(), len(_seal(b""))
    return content[-size:] == _seal(content[:-size])


def _seal(content: bytes) -> bytes:
    return f"\n<!-- pgm-harness {digest_of(content)} -->\n".encode()


def _started(store: Store, folder: Path) -> Study:
    if not (study := store.study()).problems:
        raise InputError(f"{folder} holds no finished trial yet.")
    return study
