"""Reads and writes knowledge files, and reports an invalid rule by line and column."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.knowledge.map_layers import STANDARD_LAYERS, MapLayer, parse_layer_feature
from pointprior.knowledge.migration import migrate_tables
from pointprior.knowledge.object_features import OBJECT_PREDICATES, parse_object_feature
from pointprior.knowledge.rule_parser import (
    RULE_FEATURES,
    Clause,
    RuleError,
    list_threshold_predicates,
    parse_condition,
    parse_rule,
)
from pointprior.knowledge.schema import FORMAT_VERSION, Knowledge
from pointprior.point_features.names import is_feature_available
from pointprior.runtime.errors import InputError, format_unknown_name
from pointprior.runtime.resources import list_resources, locate_resource
from pointprior.runtime.validation import parse_toml, read_settings_text


class _Expression(NamedTuple):
    """A rule, or the condition of an assignment."""

    name: str
    text: str
    parse: Callable[[str, ClassScheme], list[Clause]]


def load_knowledge(name: str | Path, scheme: ClassScheme | None = None) -> Knowledge:
    """Load a preset by name, or a TOML file. `scheme` resolves class names if the file has no scheme of its own."""
    path = locate_resource("knowledge", name)
    return parse_knowledge(read_settings_text(path), path, scheme)


def parse_knowledge(text: str, source: str | Path = "the knowledge", scheme: ClassScheme | None = None) -> Knowledge:
    """Parse and validate TOML text. `source` names it in errors, and is the base of the relative paths in it."""
    tables = migrate_tables(parse_toml(text, source), source)
    tables["scheme"] = load_named_scheme(tables.get("scheme", scheme or {}), source)
    groups = tables.pop("groups", None)
    if groups:
        tables["scheme"] = _add_groups(tables["scheme"], groups, source)
    knowledge = Knowledge.from_mapping(tables, source)
    for expression in _list_expressions(knowledge):
        try:
            _check_layer_names(expression.parse(expression.text, knowledge.scheme), knowledge)
        except RuleError as error:
            position = _format_position(text, expression, error.offset)
            raise InputError(f"{source}, {position}: {error}") from None
    if not knowledge.map_layers:
        return knowledge
    return knowledge.with_overrides(map_layers=_locate_map_layers(knowledge, source))


def read_map_layers(path: Path) -> dict[str, MapLayer]:
    """Return the `map_layers` of a knowledge file. Unlike `load_knowledge`, this needs no class scheme."""
    tables = migrate_tables(parse_toml(read_settings_text(path), path), path).get("map_layers", {})
    if isinstance(tables, dict):
        tables = {name: table | {"classes": ()} if isinstance(table, dict) else table for name, table in tables.items()}
    return _locate_map_layers(Knowledge.from_mapping({"map_layers": tables}, path), path)


def serialize_knowledge(knowledge: Knowledge) -> str:
    """Return TOML text without the default values. The scheme is inlined, so that the file is self-contained."""
    import tomlkit

    tables: dict[str, Any] = {"format": FORMAT_VERSION} | knowledge.model_dump(mode="json", exclude_defaults=True)
    scheme_table = tables.pop("scheme", None)
    if scheme_table:
        if "classes" in scheme_table:
            classes = tomlkit.array()
            classes.extend(scheme_table["classes"])
            scheme_table["classes"] = classes.multiline(True)
        tables["scheme"] = scheme_table
    # An omitted weight would be read back as `learn = true`.
    for rule, rule_table in zip(knowledge.rules, tables.get("rules", []), strict=True):
        rule_table.setdefault("weight", rule.weight)
    return tomlkit.dumps(tables)


def check_clause_features(clauses: list[Clause], cloud: Cloud) -> None:
    """Raise `RuleError` if a clause compares a name that is neither a feature nor a dimension of `cloud`."""
    for atom in list_threshold_predicates(clauses):
        name = atom.feature
        if parse_layer_feature(name) or parse_object_feature(name) or is_feature_available(name, cloud, RULE_FEATURES):
            continue
        if name.lower() in OBJECT_PREDICATES:
            raise RuleError(f"{name} needs the class of the object, as in object_area(x, building) < 6", atom.offset)
        valid_names = [*RULE_FEATURES, *cloud.dimensions]
        raise RuleError(format_unknown_name("feature or dimension", name, valid_names), atom.offset)


def check_rule_features(knowledge: Knowledge, source: object, cloud: Cloud) -> None:
    """Apply `check_clause_features` to every rule. If `source` is a TOML path, the error has its line and column."""
    for expression in _list_expressions(knowledge):
        try:
            check_clause_features(expression.parse(expression.text, knowledge.scheme), cloud)
        except RuleError as error:
            name = str(source) if isinstance(source, str | Path) else "the knowledge"
            text = read_settings_text(Path(name)) if Path(name).suffix == ".toml" else ""
            position = _format_position(text, expression, error.offset)
            raise InputError(f"{name}, {position}: {error}") from None


def _locate_map_layers(knowledge: Knowledge, source: str | Path) -> dict[str, MapLayer]:
    return {name: layer.with_base_directory(Path(source).parent) for name, layer in knowledge.map_layers.items()}


def _list_expressions(knowledge: Knowledge) -> list[_Expression]:
    expressions = [
        _Expression(f"rule {number}", rule.rule, parse_rule) for number, rule in enumerate(knowledge.rules, 1)
    ]
    for number, assignment in enumerate(knowledge.assignments, 1):
        if assignment.when is not None:
            expressions.append(_Expression(f"assignment {number}", assignment.when, parse_condition))
    return expressions


def _check_layer_names(clauses: list[Clause], knowledge: Knowledge) -> None:
    """Raise `RuleError` if a clause tests a map layer that is neither standard nor declared in `knowledge`."""
    valid_names = list(dict.fromkeys([*STANDARD_LAYERS, *knowledge.map_layers]))
    for atom in list_threshold_predicates(clauses):
        feature = parse_layer_feature(atom.feature)
        if feature and feature.layer_name not in valid_names:
            cause = format_unknown_name("map layer", feature.layer_name, valid_names)
            raise RuleError(f"{cause} (declare a layer in a table [map_layers.NAME])", atom.offset)


def load_named_scheme(scheme: Any, source: str | Path) -> Any:
    """Load a scheme that is given as a name or as a path relative to `source`. Other values pass through."""
    if not isinstance(scheme, str):
        return scheme
    if scheme.lower() in list_resources("class scheme"):
        return ClassScheme.load(scheme)
    return ClassScheme.load(Path(source).parent / scheme)


def _add_groups(scheme: Any, groups: Any, source: str | Path) -> ClassScheme:
    if not isinstance(groups, dict):
        raise InputError(f"{source}: `groups` must be a table of class lists, got {str(groups)[:60]!r}")
    if not isinstance(scheme, ClassScheme):
        scheme = ClassScheme.from_mapping(scheme, source)
    return ClassScheme.from_mapping({"classes": scheme.classes, "groups": scheme.groups | groups}, source)


def _format_position(text: str, expression: _Expression, offset: int) -> str:
    """Return the line and column in `text` of the character at `offset` in `expression`."""
    matches = [text.find(delimiter + expression.text) for delimiter in ('"', "'", "\n")]
    rule_starts = [match + 1 for match in matches if match >= 0]
    if not rule_starts:  # the rule contains TOML escape sequences, or there is no text
        return f"{expression.name}, column {offset + 1}"
    preceding_lines = text[: min(rule_starts) + offset].split("\n")
    return f"line {len(preceding_lines)}, column {len(preceding_lines[-1]) + 1}"
