import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pointprior.knowledge.loader import load_knowledge, parse_knowledge, serialize_knowledge
from pointprior.runtime.errors import InputError
from pointprior.runtime.resources import list_resources
from support.environment import REPOSITORY_ROOT

RULE_TOKENS = ["ground(x)", "water(y)", "near(x,y)", "above(y,x,1)", "z(x)", "1e99", "0.5", *"&|!()>", "->"]
SCALARS = ["1", "-1", "nan", "1e400", "true", '"ground"', '"asprs"', '""', "2020-01-01", '"\\u0000"']
INLINE_KEYS = ["ground", "rule", "costs", "code", "classes", "limits"]
TOP_LEVEL_KEYS = [
    "format",
    "scheme",
    "groups",
    "rules",
    "boosts",
    "protect",
    "height_bands",
    "smoothing",
    "smoothing.costs",
    "calibration.offsets",
]


def build_containers(values):
    arrays = st.lists(values, max_size=2).map(lambda items: f"[{', '.join(items)}]")
    tables = st.builds("{{ {} = {} }}".format, st.sampled_from(INLINE_KEYS), values)
    return arrays | tables


def format_rule_file(tokens):
    return f'scheme = "asprs"\nrules = ["{" ".join(tokens)}"]'


def format_table(values):
    return "\n".join(f"{key} = {value}" for key, value in values.items())


TOML_VALUES = st.recursive(st.sampled_from(SCALARS), build_containers, max_leaves=4)
ARBITRARY_RULE_FILES = st.lists(st.sampled_from(RULE_TOKENS), max_size=9).map(format_rule_file)
ARBITRARY_TABLES = st.dictionaries(st.sampled_from(TOP_LEVEL_KEYS), TOML_VALUES, max_size=2).map(format_table)

CLASS_NAMES = st.sampled_from(["ground", "water", "vegetation", "class_64"])
COSTS = st.floats(0, 1000)
VALID_TABLES = st.fixed_dictionaries(
    {"scheme": st.just('"asprs"')},
    optional={
        "protect": CLASS_NAMES.map('["{}"]'.format),
        "rules": st.builds(
            '[{{ rule = "{}(x) & z(x) > 1 -> !{}(x)"{} }}]'.format,
            CLASS_NAMES,
            CLASS_NAMES,
            st.sampled_from(["", ", weight = 0.5", ", weight = [1, 2, 3]", ", learn = false", ", softness = 0.1"]),
        ),
        "boosts": CLASS_NAMES.map('[{{ winner = "{}", small = 1, feature = "z", above = 0 }}]'.format),
        "height_bands": st.floats(-9, 9).map("[{{ classes = [3, 5], limits = [{!r}] }}]".format),
        "smoothing.strength": COSTS.map(repr),
        "smoothing.costs": st.builds("{{ {} = {{ {} = {!r} }} }}".format, CLASS_NAMES, CLASS_NAMES, COSTS),
        "calibration.offsets": st.builds("{{ {} = {!r} }}".format, CLASS_NAMES, st.floats(-50, 50)),
    },
).map(format_table)


def assert_round_trip(knowledge):
    assert parse_knowledge(serialize_knowledge(knowledge)) == knowledge


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(ARBITRARY_RULE_FILES | ARBITRARY_TABLES)
def test_arbitrary_text_is_refused_or_round_trips(text):
    try:
        knowledge = parse_knowledge(text)
    except InputError:
        return
    assert_round_trip(knowledge)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(VALID_TABLES)
def test_valid_text_round_trips(text):
    assert_round_trip(parse_knowledge(text))


@pytest.mark.parametrize("name", list_resources("knowledge"))
def test_preset_round_trips_and_has_no_unused_rule(name):
    knowledge = load_knowledge(name)
    assert_round_trip(knowledge)
    assert knowledge.find_unused_rules([entry.code for entry in knowledge.scheme.classes]) == []


def test_released_format_1_round_trips():
    assert_round_trip(load_knowledge(REPOSITORY_ROOT / "tests" / "released" / "knowledge-1.toml"))


def test_newer_format_is_refused():
    with pytest.raises(InputError, match="format 2 is newer"):
        parse_knowledge("format = 2")


def test_rule_without_weight_is_learnable():
    knowledge = parse_knowledge('rules = ["class_2(x)", { rule = "class_2(x)", weight = 0.5 }]')
    assert [rule.learn for rule in knowledge.rules] == [True, False]


def test_byte_order_mark_line_endings_and_case_are_ignored(tmp_path):
    text = list_resources("knowledge")["asprs"].read_text(encoding="utf-8").replace("ground(x)", "Ground( X )")
    path = tmp_path / "knowledge.toml"
    path.write_bytes(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    actual = load_knowledge(path)
    expected = load_knowledge("asprs")
    assert actual.smoothing == expected.smoothing
    assert actual.clauses == expected.clauses


def test_loading_imports_neither_numba_nor_torch():
    script = (
        "import sys; from pointprior.knowledge.loader import load_knowledge; load_knowledge('asprs');"
        "import pointprior.fitting.options, pointprior.refinement.class_scores;"
        "print({'numba', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
