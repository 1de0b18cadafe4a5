import json

import numpy as np
import pytest

from harness.api.show import show
from harness.errors import InputError
from harness.problems.discrete.model import bayesian_network


def test_a_table_is_shown_with_its_parents_states():
    lines = [line.split() for line in repr(show("asia", "DYSP")).splitlines()]
    assert ["bronc", "either", "dysp=yes", "dysp=no"] in lines
    assert ["yes", "no", "0.8", "0.2"] in lines
    assert ["no", "yes", "0.7", "0.3"] in lines


def test_the_json_holds_the_whole_network():
    shown = json.loads(json.dumps(show("sprinkler").to_dict()))
    assert shown["variables"][2] == {
        "name": "Rain",
        "states": ["true", "false"],
        "parents": ["Cloudy"],
        "children": ["WetGrass"],
    }
    assert shown["tables"][1] == {
        "variables": ["Cloudy", "Sprinkler"],
        "values": [[0.1, 0.9], [0.5, 0.5]],
    }


@pytest.mark.parametrize(
    ("model", "size", "width"), [("random-tree", 30, 1), ("ising", 5, 5), ("ising", 70, None)]
)
def test_the_width_is_the_known_one(model, size, width):
    assert show(model, parameters={"size": size}).size["width"] == width


def test_a_large_network_is_cut_short_and_says_so():
    text = repr(show("ising", parameters={"size": 15}))
    assert len(text.splitlines()) < 600
    assert "105 more variables" in text
    assert "Not shown" in text


def test_a_noisy_max_node_has_its_causes_for_parents():
    view = show("diagnosis", parameters={"causes": 30, "findings": 2, "parents": 30})
    variables = {each["name"]: each for each in view.to_dict()["variables"]}
    assert len(variables) == 32
    assert variables["finding1"]["parents"] == [f"cause{n}" for n in range(30)]
    assert sorted(variables["cause0"]["children"]) == ["finding0", "finding1"]
    assert "60 arcs" in repr(view)


def test_names_cannot_steer_the_terminal():
    names, states = ["a\x1b[2J", "b\r"], [["\x07", "\u202e"], ["\x9b"]]
    model = bayesian_network("m\x1b", names, states, [[], [0]], [[0.5, 0.5], np.ones(2)])
    assert repr(show(model)).replace("\n", "").isprintable()


def test_densities_and_time_series():
    assert show("nile").to_dict()["steps"] == 100
    assert "theta" in repr(show("eight-schools"))
    with pytest.raises(InputError, match="Did you mean 'level'"):
        show("nile", "levl")
