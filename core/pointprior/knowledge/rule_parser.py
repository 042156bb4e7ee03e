"""Parses a rule such as `vehicle(x) & near(x, y) -> vehicle(y) | road(y)` into conjunctive normal form."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cache
from itertools import chain, product
from typing import TYPE_CHECKING, NamedTuple, cast

from pointprior.data.class_scheme import ClassScheme, normalize_class_name
from pointprior.knowledge.map_layers import DTM_LAYER, MAX_LAYER_DISTANCE, get_layer_feature
from pointprior.knowledge.object_features import OBJECT_PREDICATES, TOUCHES, ObjectFeature
from pointprior.point_features.names import HEIGHT_FEATURE, MAX_RADIUS, is_feature_available, list_feature_names
from pointprior.runtime.errors import InputError, format_unknown_name

if TYPE_CHECKING:
    from lark import Lark, Token, Tree, UnexpectedInput

MAX_RULE_LENGTH = 1000
MAX_NESTING_DEPTH = 24
MAX_CLAUSES = 64
MAX_NUMBER = 1e30
MIN_DISTANCE = 0.001  # metres
RELATIONS = ("near", "above")
LAYER_PREDICATES = ("inside", "distance", HEIGHT_FEATURE)
RULE_FEATURES = (HEIGHT_FEATURE, "z", *list_feature_names())

# Every comparison is stored as `>`. This relative shift of the threshold distinguishes `>=` for integer dimensions.
_THRESHOLD_SHIFT = 1e-6
_MAX_QUOTED_LENGTH = 20

_GRAMMAR = r"""
    ?rule: disjunction | disjunction ("->" | "=>" | "→") disjunction -> implication
    ?disjunction: conjunction (("|" | "∨" | _OR) conjunction)*
    ?conjunction: literal (("&" | "∧" | _AND) literal)*
    ?literal: ("!" | "~" | "¬" | _NOT) literal -> negation | "(" rule ")" | atom
    atom: NAME "(" NAME ("," NAME ("," (NUMBER | NAME))?)? ")" (COMPARISON NUMBER)?
    COMPARISON: "<=" | ">=" | "<" | ">"
    NAME: /[^\W\d]\w*/
    NUMBER: /[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    _OR.2: /or\b/i
    _AND.2: /and\b/i
    _NOT.2: /not\b/i
    %ignore /\s+/
"""
_TERMINAL_DESCRIPTIONS = {
    "RPAR": "')'",
    "LPAR": "'('",
    "NAME": "a name",
    "NUMBER": "a number",
    "AMPERSAND": "'&', '|' or '->'",
}


class RuleError(InputError):
    """An invalid rule. `offset` is the index of the offending character in the rule's text."""

    def __init__(self, cause: str, offset: int) -> None:
        super().__init__(cause)
        self.offset = offset


class ClassPredicate(NamedTuple):
    """True for a point of any of these classes."""

    codes: tuple[int, ...]


class ThresholdPredicate(NamedTuple):
    """True for a point whose feature exceeds the threshold."""

    feature: str
    threshold: float
    offset: int  # of the feature's name in the rule's text


class Relation(NamedTuple):
    """Selects the pairs of points to which a binary clause applies."""

    kind: str
    distance: float | None
    upper_variable: str = ""  # only for `above`


class Literal(NamedTuple):
    atom: ClassPredicate | ThresholdPredicate | Relation
    variable: str
    is_positive: bool


class Clause(NamedTuple):
    """A disjunction of literals, for every point x or, if it has relations, for every related pair x, y."""

    literals: tuple[Literal, ...]
    relations: tuple[Relation, ...]


class _AtomTokens(NamedTuple):
    name: Token
    variables: list[Token]
    comparison: Token | None
    number: Token | None
    layer: Token | None = None
    classes: tuple[Token, ...] = ()  # only for an object predicate


def parse_rule(text: str, scheme: ClassScheme) -> list[Clause]:
    """Return the clauses of a rule, with class names resolved by `scheme`. Raises `RuleError` for an invalid rule."""
    return [_build_clause(literals) for literals in _parse_disjunctions(text, scheme)]


def parse_condition(text: str, scheme: ClassScheme) -> list[Clause]:
    """Return the clauses of a condition on one point x. Unlike a rule, it needs no class predicate."""
    disjunctions = _parse_disjunctions(text, scheme)
    if any(literal.variable != "x" for literal in chain.from_iterable(disjunctions)):
        raise RuleError("a condition tests one point; remove y, near and above, or use touches", 0)
    return [Clause(literals, ()) for literals in disjunctions]


def list_threshold_predicates(clauses: Iterable[Clause]) -> list[ThresholdPredicate]:
    """Return the comparisons of `clauses`, in order and with repetitions."""
    atoms = [literal.atom for clause in clauses for literal in clause.literals]
    return [atom for atom in atoms if isinstance(atom, ThresholdPredicate)]


def list_features(clauses: Iterable[Clause]) -> list[str]:
    """Return the distinct features and dimensions that `clauses` compare with a threshold."""
    return list(dict.fromkeys(predicate.feature for predicate in list_threshold_predicates(clauses)))


def _parse_disjunctions(text: str, scheme: ClassScheme) -> list[tuple[Literal, ...]]:
    from lark import UnexpectedInput

    if len(text) > MAX_RULE_LENGTH:
        raise RuleError(
            f"the rule has {len(text):,} characters, over the limit of {MAX_RULE_LENGTH:,}; split it into several",
            MAX_RULE_LENGTH,
        )
    try:
        tree = _create_parser().parse(text)
    except UnexpectedInput as error:
        raise _convert_syntax_error(error, text) from None
    return _convert_to_normal_form(tree, scheme, is_positive=True, depth=0)


@cache
def _create_parser() -> Lark:
    from lark import Lark

    return Lark(_GRAMMAR, start="rule", parser="lalr")


def _convert_syntax_error(error: UnexpectedInput, text: str) -> RuleError:
    from lark import UnexpectedCharacters, UnexpectedToken

    offset = error.pos_in_stream or 0
    terminals: set[str] = set()
    if isinstance(error, UnexpectedToken):
        terminals = error.accepts or set()
    elif isinstance(error, UnexpectedCharacters):
        terminals = error.allowed or set()
    descriptions = [description for name, description in _TERMINAL_DESCRIPTIONS.items() if name in terminals]
    expected = " or ".join(descriptions) or "the end of the rule"
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return RuleError(f"the rule ends too early; expected {expected}", len(text.rstrip()))
    unexpected_word = text[offset:].split()[0][:_MAX_QUOTED_LENGTH]
    return RuleError(f"unexpected {unexpected_word!r}; expected {expected}", offset)


def _convert_to_normal_form(
    node: Tree, scheme: ClassScheme, is_positive: bool, depth: int
) -> list[tuple[Literal, ...]]:
    """Return the disjunctions whose conjunction equals `node`, or its negation if `is_positive` is false."""
    if depth > MAX_NESTING_DEPTH:
        raise RuleError(f"the rule is nested more than {MAX_NESTING_DEPTH} levels deep; split it into several", 0)
    if node.data == "atom":
        tokens = _split_atom(cast("list[Token]", node.children))
        return [(_build_literal(tokens, scheme, is_positive),)]

    # `a -> b` is `!a | b`, so an implication, like a negation, negates its first operand.
    operands = []
    for child_index, child in enumerate(node.children):
        is_negated = child_index == 0 and node.data in ("negation", "implication")
        operands.append(_convert_to_normal_form(child, scheme, is_positive != is_negated, depth + 1))

    # De Morgan's laws: negation exchanges conjunction and disjunction.
    is_conjunction = (node.data == "conjunction") == is_positive
    clause_counts = [len(operand) for operand in operands]
    clause_count = sum(clause_counts) if is_conjunction else math.prod(clause_counts)
    if clause_count > MAX_CLAUSES:
        raise RuleError(f"the rule expands to more than {MAX_CLAUSES} clauses; split it into several", 0)
    if is_conjunction:
        return list(chain.from_iterable(operands))
    return [tuple(dict.fromkeys(chain.from_iterable(combination))) for combination in product(*operands)]


def _split_atom(tokens: list[Token]) -> _AtomTokens:
    variables = [token for token in tokens[1:] if token.type == "NAME"]
    layer = None
    classes: tuple[Token, ...] = ()
    if normalize_class_name(tokens[0]) in OBJECT_PREDICATES:
        classes = tuple(variables[1:])
        del variables[1:]
        if classes and [token.type for token in tokens].count("NUMBER") > 1:
            raise RuleError(f"{tokens[0]} takes no number as an argument; remove it", _get_offset(classes[0]))
    elif len(variables) > 2:
        raise RuleError(f"the third argument of {tokens[0]} cannot be a name; remove it", _get_offset(variables[2]))
    elif normalize_class_name(tokens[0]) in LAYER_PREDICATES and len(variables) == 2:
        layer = variables.pop()
        if [token.type for token in tokens].count("NUMBER") > 1:
            raise RuleError(
                f"{tokens[0]} takes a variable and a map layer; remove the third argument", _get_offset(layer)
            )
    for variable in variables:
        if variable.lower() not in ("x", "y"):
            raise RuleError(f"unknown variable '{variable[:_MAX_QUOTED_LENGTH]}'; use x or y", _get_offset(variable))
    number = tokens[-1] if tokens[-1].type == "NUMBER" else None
    if number is not None and not abs(float(number)) < MAX_NUMBER:
        raise RuleError(
            f"the number {number[:_MAX_QUOTED_LENGTH]} is too large; keep it below {MAX_NUMBER:g}", _get_offset(number)
        )
    comparison = next((token for token in tokens if token.type == "COMPARISON"), None)
    return _AtomTokens(tokens[0], variables, comparison, number, layer, classes)


def _get_offset(token: Token) -> int:
    return token.start_pos or 0


def _build_literal(tokens: _AtomTokens, scheme: ClassScheme, is_positive: bool) -> Literal:
    if tokens.classes:
        return _build_object_literal(tokens, scheme, is_positive)
    if tokens.layer is not None:
        return _build_layer_literal(tokens, tokens.layer, is_positive)
    if len(tokens.variables) == 2 or normalize_class_name(tokens.name) in RELATIONS:
        return _build_relation_literal(tokens, is_positive)
    try:
        if tokens.comparison is not None and tokens.number is not None:
            return _build_threshold_literal(tokens, tokens.comparison, float(tokens.number), is_positive)
        return _build_class_literal(tokens, scheme, is_positive)
    except InputError as error:
        raise RuleError(str(error), _get_offset(tokens.name)) from None


def _build_relation_literal(tokens: _AtomTokens, is_positive: bool) -> Literal:
    kind = normalize_class_name(tokens.name)
    offset = _get_offset(tokens.name)
    variables = [variable.lower() for variable in tokens.variables]
    if kind not in RELATIONS:
        raise RuleError(format_unknown_name("relation", tokens.name, RELATIONS), offset)
    if sorted(variables) != ["x", "y"] or tokens.comparison is not None:
        raise RuleError(f"write {kind}(x, y), or {kind}(x, y, 0.5) with a distance in metres", offset)
    if is_positive:
        raise RuleError(f"{kind} selects the pairs to which a rule applies; put it before '->', not negated", offset)
    distance = None
    if tokens.number is not None:
        distance = float(tokens.number)
        if not MIN_DISTANCE <= distance <= MAX_RADIUS:
            raise RuleError(
                f"the distance {distance:g} is out of range; give {MIN_DISTANCE:g} to {MAX_RADIUS:g} metres",
                _get_offset(tokens.number),
            )
    upper_variable = variables[0] if kind == "above" else ""
    return Literal(Relation(kind, distance, upper_variable), variable="", is_positive=False)


def _build_layer_literal(tokens: _AtomTokens, layer: Token, is_positive: bool) -> Literal:
    """Convert a test of a map layer to a threshold on its feature. `inside` is a negative distance."""
    kind = normalize_class_name(tokens.name)
    feature = get_layer_feature(layer.lower())
    variable = tokens.variables[0].lower()
    offset = _get_offset(tokens.name)
    if (kind == HEIGHT_FEATURE) != (feature.layer_name == DTM_LAYER):
        raise RuleError(
            f"{kind} does not apply to '{layer[:_MAX_QUOTED_LENGTH]}'; "
            f"use inside or distance with a vector layer, and height with {DTM_LAYER}",
            offset,
        )
    call = f"{kind}({variable}, {layer[:_MAX_QUOTED_LENGTH]})"
    if kind == "inside":
        if tokens.number is not None:
            raise RuleError(f"write {call} without a number, or use distance({variable}, ...) < 5", offset)
        return Literal(ThresholdPredicate(feature.name, 0.0, _get_offset(layer)), variable, not is_positive)
    if tokens.comparison is None or tokens.number is None:
        raise RuleError(f"compare it with a length in metres, as in {call} < 5", offset)
    threshold = float(tokens.number)
    if abs(threshold) > MAX_LAYER_DISTANCE:
        raise RuleError(
            f"the {kind} {threshold:g} is out of range; give at most {MAX_LAYER_DISTANCE:g} metres",
            _get_offset(tokens.number),
        )
    predicate = ThresholdPredicate(feature.name, threshold, _get_offset(layer))
    return Literal(predicate, variable, is_positive == tokens.comparison.startswith(">"))


def _build_object_literal(tokens: _AtomTokens, scheme: ClassScheme, is_positive: bool) -> Literal:
    """Convert a test of the point's object to a threshold on its feature. `touches` is positive where it holds."""
    quantity = normalize_class_name(tokens.name)
    offset = _get_offset(tokens.name)
    class_codes = []
    for name in tokens.classes:
        try:
            class_codes.append(tuple(scheme.get_codes(str(name))))
        except InputError as error:
            raise RuleError(str(error), _get_offset(name)) from None
    feature = ObjectFeature(quantity, *class_codes).name

    if quantity == TOUCHES:
        if len(class_codes) != 2 or tokens.number is not None:
            raise RuleError("touches takes a variable and two classes, as in touches(x, wire, ground)", offset)
        return Literal(ThresholdPredicate(feature, 0.0, offset), tokens.variables[0].lower(), is_positive)
    if len(class_codes) != 1 or tokens.comparison is None or tokens.number is None:
        raise RuleError(f"give one class and a comparison, as in {quantity}(x, building) < 6", offset)
    return _build_comparison(feature, tokens, tokens.comparison, float(tokens.number), is_positive)


def _build_threshold_literal(tokens: _AtomTokens, comparison: str, threshold: float, is_positive: bool) -> Literal:
    feature = normalize_class_name(tokens.name)
    if not is_feature_available(feature, extra_names=RULE_FEATURES):
        feature = str(tokens.name)  # a dimension keeps its spelling
    return _build_comparison(feature, tokens, comparison, threshold, is_positive)


def _build_comparison(
    feature: str, tokens: _AtomTokens, comparison: str, threshold: float, is_positive: bool
) -> Literal:
    shift = max(abs(threshold), 1.0) * _THRESHOLD_SHIFT
    if comparison in (">=", "<"):
        shift = -shift
    predicate = ThresholdPredicate(feature, threshold + shift, _get_offset(tokens.name))
    return Literal(predicate, tokens.variables[0].lower(), is_positive == comparison.startswith(">"))


def _build_class_literal(tokens: _AtomTokens, scheme: ClassScheme, is_positive: bool) -> Literal:
    name = normalize_class_name(tokens.name)
    variable = tokens.variables[0].lower()
    if name in RULE_FEATURES and scheme.find_code(name) is None:
        raise InputError(f"{name} is a feature, not a class; compare it, as in {name}({variable}) > 0.5")
    codes = scheme.get_codes(str(tokens.name))
    return Literal(ClassPredicate(tuple(codes)), variable, is_positive)


def _build_clause(disjunction: tuple[Literal, ...]) -> Clause:
    relations = tuple(literal.atom for literal in disjunction if isinstance(literal.atom, Relation))
    literals = tuple(literal for literal in disjunction if not isinstance(literal.atom, Relation))
    if not any(isinstance(literal.atom, ClassPredicate) for literal in literals):
        raise RuleError("the rule has no class predicate; add one, as in -> building(x)", 0)
    if len({relation.kind for relation in relations}) < len(relations):
        raise RuleError("the rule has the same relation twice; keep one", 0)
    if relations:
        return Clause(literals, relations)
    if len({literal.variable for literal in literals}) > 1:
        raise RuleError("nothing relates x and y; add near(x, y) or above(x, y) before '->'", 0)
    return Clause(tuple(literal._replace(variable="x") for literal in literals), ())
