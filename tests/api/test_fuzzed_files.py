"""Damaged data, edge and evidence files give a result or a refusal, never another error."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness

FILES = {
    "data.csv": b"a,b,c\n" + b"x,u,0\nx,v,1\ny,u,1\ny,v,0\nx,u,1\ny,v,1\n" * 2,
    "edges.txt": b"a b\nb c\n",
    "seen.evid": b"2 1 0 3 0\n",
    "seen.json": b'{"Rain": "true", "Cloudy": {"true": 0.8, "false": 0.1}}',
}
PIECES = [b"", b"nan", b"1e999", b"-1", b"\x00", b"\xff", *(bytes([c]) for c in b'"{}[],;\t \n')]


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=150)
@given(st.data())
def test_a_damaged_file_gives_a_result_or_a_refusal(tmp_path_factory, name, data):
    folder, content = tmp_path_factory.mktemp("fuzz"), FILES[name]
    for _ in range(data.draw(st.integers(1, 3))):
        start, piece = data.draw(st.integers(0, len(content))), data.draw(st.sampled_from(PIECES))
        content = content[:start] + piece + content[start + data.draw(st.integers(0, 6)) :]
    for each, written in (FILES | {name: content}).items():
        (folder / each).write_bytes(written)
    try:
        if name.startswith("seen"):
            model, evidence_file = "sprinkler", folder / name
        else:
            model, evidence_file = (
                harness.fit(folder / "edges.txt", folder / "data.csv").model,
                None,
            )
        assert harness.query(model, evidence_file=evidence_file).exact
    except harness.InputError as refusal:
        assert str(refusal)
