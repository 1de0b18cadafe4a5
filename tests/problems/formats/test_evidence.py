import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.problems.discrete.examples import sprinkler
from harness.problems.formats.yaml_text import parse_yaml
from harness.problems.load import load_problem
from tests.problems.formats.writers import uai


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.evid", "2 1 0 3 1"),
        ("e.evid", "1\r\n2 1 0 3 1\r\n"),
        ("e.json", '\ufeff{"Sprinkler": true, "WetGrass": "false"}'),
        ("e.yaml", "sprinkler: TRUE\r\nWetGrass: false  # dry\r\n"),
    ],
)
def test_each_kind_of_file_gives_the_same_evidence(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    problem = load_problem("sprinkler", evidence_file=name, folder=tmp_path)
    assert problem.named_evidence() == {"Sprinkler": "true", "WetGrass": "false"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("e.evid", "1 9 0", "line 1: an observed variable"),
        ("e.evid", "2\n1 0\n1 1", "line 3: variable 1 is observed twice"),
        ("e.json", '{"Rain": "true", "Rain": "false"}', "given twice"),
        ("e.yaml", "Rain: true\nRain: false", "line 2: the key 'Rain' is given twice"),
        ("e.yaml", "\n", "is empty"),
        ("e.yaml", "Rain=true", "evidence is a mapping"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_problem("sprinkler", evidence_file=name, folder=tmp_path)


def test_a_uai_model_takes_the_evidence_beside_it_and_says_so(tmp_path, caplog):
    (tmp_path / "m.uai").write_text(uai(sprinkler()))
    (tmp_path / "m.uai.evid").write_text("1 3 0")
    assert load_problem(tmp_path / "m.uai").evidence == {3: 0}
    assert "m.uai.evid" in caplog.text
    assert load_problem(tmp_path / "m.uai", evidence_file="none").evidence == {}
    assert load_problem(tmp_path / "m.uai", evidence={"1": "1"}).evidence == {1: 1}


def test_yaml_scalars_stay_text():
    assert parse_yaml("[yes, 01, None, 1e3, ~]", "here") == ["yes", "01", "None", "1e3", "~"]


def test_aliases_that_multiply_are_refused():
    lines = ["a0: &a0 [x, x]"] + [f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60)]
    with pytest.raises(InputError, match="aliases written out"):
        parse_yaml("\n".join(lines), "here")


@given(st.text("ab:-[]{},&*!|>?#'\"\n\t <", max_size=30))
def test_any_text_is_yaml_or_refused(text):
    try:
        assert isinstance(parse_yaml(text, "here"), str | list | dict | None)
    except InputError as refusal:
        assert str(refusal).startswith("here")
