import pytest

from pointprior.data.class_scheme import ClassScheme
from pointprior.runtime.errors import InputError
from pointprior.runtime.resources import list_resources

SCHEME = ClassScheme.from_mapping(
    {
        "classes": [
            {"code": 3, "name": "Low vegetation", "aliases": ["grass"], "colour": "#00ff00"},
            {"code": 5, "name": "tree"},
            {"code": 9, "name": "near"},
        ],
        "groups": {"vegetation": ["grass", 5]},
    }
)


@pytest.mark.parametrize("name", ["LOW-VEGETATION", "grass", "class_3", "3", 3])
def test_code_is_found_by_name_alias_or_number(name):
    assert SCHEME.get_code(name) == 3


def test_groups_expand_to_codes():
    assert SCHEME.get_codes("vegetation", 2) == [2, 3, 5]
    assert SCHEME.get_role_codes("noise") == []
    assert SCHEME.build_lookup_table([("vegetation", "tree")])[2:6] == [2, 5, 4, 5]


def test_identifier_avoids_rule_keywords():
    assert [SCHEME.get_identifier(code) for code in (3, 9, 17)] == ["low_vegetation", "class_9", "class_17"]


@pytest.mark.parametrize(("name", "message"), [("tre", "did you mean 'tree'"), (256, "0 to 255"), (-1, "0 to 255")])
def test_unknown_class_is_rejected(name, message):
    with pytest.raises(InputError, match=message):
        SCHEME.get_code(name)


def test_duplicate_name_is_rejected():
    with pytest.raises(InputError, match="name tree appears twice"):
        ClassScheme.from_mapping({"classes": [{"code": 1, "name": "tree"}, {"code": 2, "name": "Tree"}]})


@pytest.mark.parametrize("character", ["\x1b", "\x9b", "\r", "\u202e"])
def test_control_character_reaches_neither_name_nor_error(character):
    name = f"red{character}[31m"
    scheme = ClassScheme.from_mapping({"classes": [{"code": 2, "name": name}]})
    assert scheme.get_name(2) == "red\N{REPLACEMENT CHARACTER}[31m"
    assert scheme.get_code(name) == 2
    with pytest.raises(InputError) as error_info:
        SCHEME.get_code(name)
    assert character not in str(error_info.value)


@pytest.mark.parametrize("name", list_resources("class scheme"))
def test_installed_scheme_loads(name):
    assert ClassScheme.load(name).classes
