"""The manual's examples run, its guides work as they are written, and its links lead somewhere.

A guide is followed in an empty folder, block by block:

- a block after the words "Save ... as `NAME`:" is written to that file;
- an `sh` block is run, and must succeed. In an `sh fails` block the last command must exit with 1;
- a `text` block must be in the output of the `sh` block before it, apart from timings. A line of
  `...` stands for lines that are left out. In a `text varies` block, no number is compared.
"""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from harness.methods.registry import names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name == "guides"]

BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"Save\s+\w+\s+as\s+`([^`]+)`:\s*\Z")
NUMBER = r"-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?"
# A time, or a table's cell of ESS per second, which stands before the share of reliable runs.
TIMING = rf"{NUMBER} (?:µs|ms|s)\b|{NUMBER}(?= {{2,}}\d+%)"


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples_of(page):
    return [code for kind, code in BLOCK.findall(page.read_text("utf-8")) if kind == "python"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in GUIDES and examples_of(page)], ids=name_of
)
def test_a_page_s_examples_run_from_top_to_bottom(page, tmp_path, monkeypatch):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    (tmp_path / "examples.py").write_text("\n".join(examples_of(page)), "utf-8")
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path("examples.py")
    assert any(not name.startswith("__") for name in names)


def run_commands(script, folder, last_status):
    """Return all that the commands print, as a terminal would show it."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    commands, output = script.replace("\\\n", "").splitlines(), ""
    for number, command in enumerate(commands, 1):
        done = subprocess.run(
            command,
            shell=True,
            cwd=folder,
            env={**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        expected = last_status if number == len(commands) else 0
        assert done.returncode == expected, f"{command}\n{done.stdout}"
        output += done.stdout
    return output


def is_shown_in(shown, output, varies=False):
    def words(text):
        text = re.sub(TIMING, "#", text)
        # The last digits of a float depend on the order of its sums.
        text = re.sub(NUMBER, "#", text) if varies else re.sub(r"(\.\d{10})\d+", r"\1", text)
        return " ".join(text.replace("─", "").split())

    parts = [words(part) for part in re.split(r"^\.\.\.$", shown, flags=re.MULTILINE)]
    pattern = ".*".join(re.escape(f" {part}") + "(?= )" for part in parts if part)
    return re.search(pattern, f" {words(output)} ") is not None


@pytest.mark.parametrize("guide", GUIDES, ids=name_of)
def test_a_guide_works_when_followed_literally(guide, tmp_path):
    text, output, outdated = guide.read_text("utf-8"), "", []
    for block in BLOCK.finditer(text):
        kind, content = block.groups()
        if saved := FILE_NAME.search(text[: block.start()]):
            (tmp_path / saved[1]).write_text(content, "utf-8")
        elif kind in ("sh", "sh fails"):
            output = run_commands(content, tmp_path, last_status=int(kind == "sh fails"))
        else:
            assert kind in ("text", "text varies"), f"nothing says what to do with:\n{content}"
            if not is_shown_in(content, output, varies=kind == "text varies"):
                outdated.append(f"The guide shows:\n{content}\nThe command printed:\n{output}")
    assert not outdated, "\n".join(outdated)


@pytest.mark.parametrize(
    ("shown", "varies", "expected"),
    [
        ("gibbs 9 s 0.028 5  0% agrees", False, True),
        ("Results\n...\nDone.", False, True),
        ("gibbs 9 s 0.029 5  0% agrees", False, False),
        ("gibbs 9 s 0.02", False, False),
        ("gibbs 9 s 0.029 5  0% agrees", True, True),
        ("gibbs 9 s 0.029 5  0% disagrees", True, False),
        ("Results\nDone.", False, False),
        ("Done.\n...\nResults", False, False),
    ],
)
def test_shown_output_may_differ_only_in_its_timings(shown, varies, expected):
    output = "Results\ngibbs   2.9 ms   0.028   68,000   0%   agrees\nDone.\n"
    assert is_shown_in(shown, output, varies) == expected


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    """Return the headings as GitHub spells them in links."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = [
        link
        for link, target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_front_page_lists_every_page():
    front = ROOT / "docs" / "README.md"
    listed = {front, *(target for _, target, _ in links_of(front))}
    assert [name_of(page) for page in PAGES[1:] if page.resolve() not in listed] == []


def test_every_method_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in names() if f"`{name}`" not in manual] == []
