import json
import re
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import Field, InstanceOf

from pointprior.runtime.errors import InputError
from pointprior.runtime.options import (
    ClassList,
    ClassMap,
    CommaSeparated,
    FileName,
    MemorySize,
    create_option_metadata,
    describe_options,
)
from pointprior.runtime.validation import StrictModel

Radius = Annotated[
    float,
    Field(
        gt=0, le=5000, title="Search radius", description="Help.", json_schema_extra=create_option_metadata(unit="m")
    ),
]


class BaseOptions(StrictModel):
    memory: MemorySize | None = Field(None, json_schema_extra=create_option_metadata(advanced=True))
    sweeps: int = Field(10, ge=0)


class ExampleOptions(BaseOptions):
    radius: Radius | None = None
    radii: Annotated[tuple[Radius, ...], CommaSeparated] = (1.0, 2.0)
    extras: Annotated[tuple[Literal["entropy", "changed"], ...], CommaSeparated] = ()
    lock: ClassList = ()
    class_map: ClassMap = Field(default_factory=dict)
    model: FileName | InstanceOf[range] = "Default"
    refine: bool = True


@pytest.mark.parametrize(
    ("text", "expected_bytes"),
    [("2GiB", 2**31), ("2GB", 2 * 10**9), (" 1.5 gb ", 15 * 10**8), ("800M", 8 * 10**8), ("4096", 4096), (7, 7)],
)
def test_memory_size_is_parsed(text, expected_bytes):
    assert ExampleOptions.from_mapping({"memory": text}).memory == expected_bytes


@pytest.mark.parametrize("value", ["2, 6", ["2", "6"], np.array([2, 6])])
def test_list_is_parsed(value):
    assert [int(code) for code in ExampleOptions.from_mapping({"lock": value}).lock] == [2, 6]


def test_class_map_is_parsed():
    assert ExampleOptions.from_mapping({"class_map": "3=5, low:5"}).class_map == {"3": "5", "low": "5"}


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"sweeps": -1}, "`sweeps` must be >= 0, got -1."),
        ({"sweeps": "many"}, "`sweeps` must be an integer, got 'many'."),
        ({"radius": float("nan")}, "`radius` must be a finite number, got nan."),
        ({"radii": "1,0"}, "`radii.2` must be > 0"),
        ({"extras": "colour"}, "`extras.1` must be 'entropy' or 'changed', got 'colour'."),
        ({"lock": [2.5]}, "`lock.1` must be a valid integer"),
        ({"class_map": "3"}, "`class_map`: expected a list of pairs such as 3=5,4=5, got '3'"),
        ({"memory": "1,5GB"}, "`memory`: expected an amount of memory such as 800MB, 2GB or 2GiB, got '1,5GB'"),
        ({"memory": "2 tiles"}, "`memory`: expected an amount of memory"),
        ({"memory": "0GB"}, "`memory` must be > 0, got 0."),
        ({"sweep": 1}, "unknown option 'sweep'; did you mean 'sweeps'?"),
    ],
)
def test_error_names_source_parameter_and_value(values, expected_message):
    with pytest.raises(InputError, match="^" + re.escape(f"options.toml: {expected_message}")):
        ExampleOptions.from_mapping(values, "options.toml")


def test_options_are_described_in_declaration_order_before_inherited_ones():
    descriptions = describe_options(ExampleOptions)
    assert [(option.name, option.kind, option.default) for option in descriptions] == [
        ("radius", "number", ""),
        ("radii", "list", "1.0,2.0"),
        ("extras", "list", ""),
        ("lock", "list", ""),
        ("class_map", "pairs", ""),
        ("model", "text", "Default"),
        ("refine", "flag", "true"),
        ("memory", "size", ""),
        ("sweeps", "integer", "10"),
    ]
    assert json.loads(json.dumps(descriptions))[0][0] == "radius"


def test_description_has_field_metadata():
    options = {option.name: option for option in describe_options(ExampleOptions)}
    radius = options["radius"]
    assert (radius.title, radius.help, radius.unit, radius.range) == ("Search radius", "Help.", "m", "0 to 5,000")
    assert (options["radii"].unit, options["radii"].maximum) == ("m", 5000)
    assert options["extras"].choices == ("entropy", "changed")
    assert options["class_map"].title == "Class map"
    assert options["model"].resource_kind == "model"
    assert [name for name, option in options.items() if option.advanced] == ["memory"]
