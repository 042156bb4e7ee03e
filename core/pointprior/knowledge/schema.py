"""The tables and keys of a knowledge file."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from pointprior.data.class_index import CODE_COUNT
from pointprior.data.class_scheme import ClassCode, ClassScheme
from pointprior.knowledge.map_layers import MAX_MAP_LAYERS, LayerName, MapLayer
from pointprior.knowledge.object_features import parse_object_feature
from pointprior.knowledge.rule_parser import (
    ClassPredicate,
    Clause,
    list_features,
    list_threshold_predicates,
    parse_condition,
    parse_rule,
)
from pointprior.point_features.names import HEIGHT_FEATURE, parse_feature_name
from pointprior.runtime.options import create_option_metadata
from pointprior.runtime.validation import StrictModel

FORMAT_VERSION = 1
MAX_RULES = 200
MAX_RULE_WEIGHT = 500
DEFAULT_RELATION_DISTANCE = 0.5  # metres

# If no pair is marked as unreliable, those that cost at least this fraction of the highest cost are reported as such.
_UNRELIABLE_COST_FRACTION = 0.8

ClassName = str | ClassCode
PairCost = Annotated[float, Field(ge=0, le=1000)]
RuleWeight = Annotated[float, Field(ge=0, le=MAX_RULE_WEIGHT)]
CostTable = dict[str, dict[str, PairCost]]

_ADVANCED = create_option_metadata(advanced=True)
Strength = Annotated[
    float,
    Field(
        ge=0,
        le=10_000,
        title="Smoothing strength",
        description="λ: the weight of the smoothing term. 64 is one bit; 0 disables it.",
    ),
]
Neighbours = Annotated[
    int,
    Field(
        ge=1,
        le=64,
        title="Neighbours",
        description="N: the number of nearest neighbours joined to each point.",
        json_schema_extra=_ADVANCED,
    ),
]
Falloff = Annotated[
    float,
    Field(
        ge=0.001,
        le=1000,
        title="Falloff distance",
        description="ω: the edge length, in metres, at which an edge's weight falls to 1/e.",
        json_schema_extra=create_option_metadata(unit="m", advanced=True),
    ),
]
Penalty = Annotated[
    float,
    Field(
        ge=0,
        le=1000,
        title="Unreliable pair penalty",
        description="R: the cost of a pair of classes marked as unreliable.",
        json_schema_extra=_ADVANCED,
    ),
]
Sweeps = Annotated[
    int,
    Field(
        ge=0,
        le=1000,
        title="Maximum sweeps",
        description="The maximum number of solver sweeps over all classes.",
        json_schema_extra=_ADVANCED,
    ),
]
Tolerance = Annotated[
    float,
    Field(
        ge=0,
        le=1,
        title="Convergence tolerance",
        description="Stop when a sweep changes at most this fraction of the points.",
        json_schema_extra=_ADVANCED,
    ),
]


class Calibration(StrictModel):
    """Corrections to the classifier's probabilities, applied before the rules."""

    temperature: float = Field(1.0, ge=0.05, le=20, description="Divides the log-probabilities. Above 1 flattens them.")
    floor: float = Field(
        0.0, ge=0, le=0.2, description="Added to every probability, so that 0 does not exclude a class."
    )
    offsets: dict[str, Annotated[float, Field(ge=-50, le=50)]] = Field(
        default_factory=dict, description="A class, and the value added to its log-probability."
    )


class Smoothing(StrictModel):
    """The parameters of the Markov random field."""

    strength: Strength = 0.0
    neighbours: Neighbours = 10
    falloff: Falloff = 1.0
    penalty: Penalty = 20.0
    sweeps: Sweeps = 10
    tolerance: Tolerance = 1e-4
    default_cost: PairCost = Field(1.0, description="The cost of a pair of classes that no table lists.")
    touches_only: dict[str, tuple[ClassName, ...]] = Field(
        default_factory=dict,
        description="A class, and the only classes that may be adjacent to it. All others cost the penalty.",
    )
    unreliable: tuple[tuple[ClassName, ClassName], ...] = Field((), description="Pairs that cost the penalty.")
    costs: CostTable = Field(default_factory=dict, description="The cost of a pair, in either order.")
    above: CostTable = Field(
        default_factory=dict, description="The cost of the first class vertically above the second."
    )
    shield: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        default_factory=dict,
        description="A class, and the fraction of the strength that acts on the points predicted as that class.",
    )
    contrast: dict[str, Annotated[float, Field(gt=1e-9)]] = Field(
        default_factory=dict,
        max_length=8,
        description="A feature, and the difference in it at which an edge's weight falls to 1/e.",
    )

    def build_pair_costs(self, scheme: ClassScheme, codes: Sequence[int]) -> np.ndarray:
        """Return the cost matrix for `codes`. Rows are the upper point's class; only `above` makes it asymmetric."""
        undirected_costs = self._build_undirected_costs(scheme)
        costs = undirected_costs.copy()
        for upper_class, row in self.above.items():
            for lower_class, cost in row.items():
                block = _index_block(scheme.get_codes(upper_class), scheme.get_codes(lower_class))
                # The reverse direction compensates, so that a horizontal edge keeps its undirected cost.
                costs.T[block] = np.maximum(2 * undirected_costs[block] - cost, 0)
                costs[block] = cost
        np.fill_diagonal(costs, 0)
        return costs[_index_block(codes, codes)]

    def find_unreliable_pairs(self, scheme: ClassScheme, codes: Sequence[int]) -> np.ndarray:
        """Return a mask of the pairs that cost the penalty or, if there are none, of the most costly pairs."""
        with_marker_penalty = self.model_copy(update={"penalty": -1.0, "above": {}})
        marked_pairs = with_marker_penalty.build_pair_costs(scheme, codes) < 0
        if marked_pairs.any():
            return marked_pairs
        costs = self.build_pair_costs(scheme, codes)
        mean_costs = (costs + costs.T) / 2
        return (mean_costs >= _UNRELIABLE_COST_FRACTION * costs.max(initial=0)) & (costs > 0)

    def _build_undirected_costs(self, scheme: ClassScheme) -> np.ndarray:
        """Return a symmetric matrix over all class codes. Each table overrides those before it."""
        costs = np.full((CODE_COUNT, CODE_COUNT), self.default_cost)

        def assign_cost(first_codes: Sequence[int], second_codes: Sequence[int], cost: float) -> None:
            costs[_index_block(first_codes, second_codes)] = cost
            costs[_index_block(second_codes, first_codes)] = cost

        for name, allowed_classes in self.touches_only.items():
            allowed_codes = scheme.get_codes(name, *allowed_classes)
            other_codes = [code for code in range(CODE_COUNT) if code not in allowed_codes]
            assign_cost(scheme.get_codes(name), other_codes, self.penalty)
        for first_class, second_class in self.unreliable:
            assign_cost(scheme.get_codes(first_class), scheme.get_codes(second_class), self.penalty)
        for first_class, row in self.costs.items():
            for second_class, cost in row.items():
                assign_cost(scheme.get_codes(first_class), scheme.get_codes(second_class), cost)
        return costs


def _index_block(row_codes: Sequence[int], column_codes: Sequence[int]) -> tuple[np.ndarray, ...]:
    return np.ix_(np.array(row_codes, int), np.array(column_codes, int))


class Rule(StrictModel):
    """A soft logical constraint, applied by the KENN layers."""

    rule: str = Field(description="The rule's text.")
    weight: RuleWeight | tuple[RuleWeight, ...] = Field(
        0.5, description="The largest change to a logit in each layer: one value, or one per layer."
    )
    learn: bool = Field(False, description="Whether fitting and training may change the weight.")
    softness: float | None = Field(
        None,
        gt=1e-9,
        description="The distance past a threshold at which a comparison is 73 % true. Default: 1 % of the threshold.",
    )


class Boost(StrictModel):
    """A small-class boost: equation 2 of Mei et al."""

    winner: ClassName = Field(description="s1: the most probable class.")
    small: ClassName = Field(description="s2: the small class, which is second most probable.")
    feature: str = Field(description="φ: a feature or a dimension.")
    below: float | None = Field(None, description="θφ with θu = 1: boost where the feature is below this value.")
    above: float | None = Field(None, description="−θφ with θu = −1: boost where the feature is above this value.")
    closeness: float = Field(0.5, ge=0, le=1, description="θp: boost only where p2 > θp × p1.")
    gain: float = Field(0.15, ge=0, le=100, description="θs: p2 becomes p2 × (1 + θs).")

    @model_validator(mode="after")
    def _check_threshold(self) -> Self:
        if self.below is None and self.above is None:
            raise ValueError(f"the boost of '{self.small}' needs a threshold; add `below` or `above`")
        return self


class HeightBands(StrictModel):
    """Classes that differ only by their height above the ground."""

    classes: tuple[ClassName, ...] = Field(min_length=2, description="One class per band, from lowest to highest.")
    limits: tuple[float, ...] = Field(
        description="The ascending heights between the bands, in metres. A limit belongs to the band below it."
    )

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        limit_count = len(self.classes) - 1
        if len(self.limits) != limit_count:
            raise ValueError(
                f"`limits` has {len(self.limits)} value(s) for {len(self.classes)} classes; give {limit_count}"
            )
        if any(lower >= upper for lower, upper in pairwise(self.limits)):
            raise ValueError(f"`limits` must be strictly ascending, got {list(self.limits)}")
        return self

    def get_codes(self, scheme: ClassScheme) -> list[int]:
        """Return the class code of each band, from lowest to highest."""
        return [scheme.get_code(name) for name in self.classes]


class Assignment(StrictModel):
    """Moves the points that meet a condition from some classes to another, which the classifier may lack."""

    source: tuple[ClassName, ...] = Field(min_length=1, description="The classes or groups that points are taken from.")
    target: ClassName = Field(description="The class that they receive.")
    when: str | None = Field(None, description="A condition on x, in the syntax of the rules. Default: every point.")

    def parse_clauses(self, scheme: ClassScheme) -> list[Clause]:
        """Return the conjunctive normal form of the condition."""
        return [] if self.when is None else parse_condition(self.when, scheme)


class Knowledge(StrictModel):
    """The content of a knowledge file."""

    format: int = Field(FORMAT_VERSION, ge=1, le=FORMAT_VERSION, description="The version of the file format.")
    description: str = Field("", description="The purpose and origin of the file.")
    scheme: ClassScheme = Field(
        default_factory=ClassScheme, description="A class scheme's name or path, or its tables inline."
    )
    layers: int = Field(3, ge=1, le=8, description="The number of KENN layers that apply the rules.")
    protect: tuple[ClassName, ...] = Field((), description="Classes that neither lose nor gain points.")
    calibration: Calibration = Field(default_factory=Calibration)
    smoothing: Smoothing = Field(default_factory=Smoothing)
    rules: tuple[Rule, ...] = Field((), max_length=MAX_RULES)
    boosts: tuple[Boost, ...] = Field((), max_length=MAX_RULES)
    height_bands: tuple[HeightBands, ...] = Field(
        (), description="Groups of classes that are split by height above the final ground."
    )
    assignments: tuple[Assignment, ...] = Field(
        (), max_length=MAX_RULES, description="Moves between classes, applied in order to the final labels."
    )
    map_layers: dict[LayerName, MapLayer] = Field(
        default_factory=dict,
        max_length=MAX_MAP_LAYERS,
        description="Vector layers for the rules, and the settings of the layers buildings, water and dtm.",
    )

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        """Resolve every class name and feature name once; resolution raises for an invalid one."""
        self.smoothing.build_pair_costs(self.scheme, [])
        self.scheme.get_codes(*self.protect, *self.calibration.offsets, *self.smoothing.shield)
        for boost in self.boosts:
            self.scheme.get_codes(boost.winner, boost.small)
            parse_feature_name(boost.feature)
        for assignment in self.assignments:
            self.scheme.get_codes(*assignment.source)
            self.scheme.get_code(assignment.target)
        for layer in self.map_layers.values():
            self.scheme.get_codes(*layer.classes)
        for feature in self.smoothing.contrast:
            parse_feature_name(feature)
        return self

    @model_validator(mode="after")
    def _check_weight_counts(self) -> Self:
        for rule_number, rule in enumerate(self.rules, 1):
            if isinstance(rule.weight, tuple) and len(rule.weight) != self.layers:
                raise ValueError(
                    f"rule {rule_number} has {len(rule.weight)} weights, but `layers` is {self.layers}; "
                    f"give 1 or {self.layers}"
                )
        return self

    @model_validator(mode="after")
    def _check_height_bands(self) -> Self:
        band_codes = self.height_band_codes
        ground_codes = self.scheme.get_role_codes("ground")
        for code in band_codes:
            name = self.scheme.get_name(code)
            if band_codes.count(code) > 1:
                raise ValueError(f"`height_bands` lists the class '{name}' twice; keep one")
            if code in ground_codes:
                raise ValueError(f"`height_bands` lists '{name}', a ground class, which defines the height; remove it")
        return self

    @property
    def clauses(self) -> list[list[Clause]]:
        """The conjunctive normal form of each rule."""
        return [parse_rule(rule.rule, self.scheme) for rule in self.rules]

    @property
    def rule_features(self) -> list[str]:
        """The features and dimensions that the rules compare with a threshold."""
        return list_features(chain.from_iterable(self.clauses))

    @property
    def assignment_clauses(self) -> list[Clause]:
        """The clauses of the conditions of all assignments."""
        return [clause for assignment in self.assignments for clause in assignment.parse_clauses(self.scheme)]

    @property
    def features(self) -> list[str]:
        """Every feature and dimension that this knowledge reads, except object properties, which only need labels."""
        names = [*self.rule_features, *(boost.feature for boost in self.boosts), *self.smoothing.contrast]
        names += list_features(self.assignment_clauses)
        if self.height_bands:
            names.append(HEIGHT_FEATURE)
        return [name for name in dict.fromkeys(names) if not parse_object_feature(name)]

    @property
    def assigned_codes(self) -> list[int]:
        """The class codes that `height_bands` and `assignments` can write, whether or not the classifier has them."""
        return [*self.height_band_codes, *(self.scheme.get_code(assignment.target) for assignment in self.assignments)]

    @property
    def height_band_codes(self) -> list[int]:
        """The class codes that `height_bands` can assign, whether or not the classifier predicts them."""
        return [code for bands in self.height_bands for code in bands.get_codes(self.scheme)]

    @property
    def rule_radius(self) -> float:
        """The distance, in metres, over which one point's class affects another's through all KENN layers."""
        distances = [
            relation.distance or DEFAULT_RELATION_DISTANCE
            for rule_clauses in self.clauses
            for clause in rule_clauses
            for relation in clause.relations
        ]
        return self.layers * max(distances, default=0)

    @property
    def object_radius(self) -> float:
        """The buffer, in metres, that a tile needs for the object properties of the rules and assignments."""
        rule_clauses = list(chain.from_iterable(self.clauses))
        return _get_object_radius(rule_clauses) + _get_object_radius(self.assignment_clauses)

    def get_usable_clauses(self, codes: Sequence[int]) -> list[tuple[int, Clause]]:
        """Return (rule index, clause) for the clauses in which every class predicate matches one of `codes`.

        Dropping only the unmatched literal would change the meaning of a clause.
        """
        return [
            (rule_index, clause)
            for rule_index, rule_clauses in enumerate(self.clauses)
            for clause in rule_clauses
            if _is_clause_usable(clause, codes)
        ]

    def find_unused_rules(self, codes: Sequence[int]) -> list[int]:
        """Return the indices of the rules that have no usable clause for a classifier of `codes`."""
        used_indices = {rule_index for rule_index, _ in self.get_usable_clauses(codes)}
        return [rule_index for rule_index in range(len(self.rules)) if rule_index not in used_indices]

    def with_pair_cost(self, first_code: int, second_code: int, cost: float) -> "Knowledge":
        """Return a copy in which the two classes have this pair cost in both directions."""
        pair_codes = sorted((first_code, second_code))
        costs = self._remove_pair(self.smoothing.costs, pair_codes)
        first_name = self.scheme.get_identifier(first_code)
        # Reinserting the row puts it last, where it overrides the entries for groups.
        row = costs.pop(first_name, {})
        costs[first_name] = row | {self.scheme.get_identifier(second_code): cost}
        return self.with_overrides(costs=costs, above=self._remove_pair(self.smoothing.above, pair_codes))

    def with_overrides(self, **overrides: object) -> "Knowledge":
        """Return a copy with other values for its keys, or for those of `smoothing` or `calibration`. Not validated."""
        for table_name in ("smoothing", "calibration"):
            table = getattr(self, table_name)
            table_keys = [key for key in overrides if key in type(table).model_fields]
            if table_keys:
                table_overrides = {key: overrides.pop(key) for key in table_keys}
                overrides[table_name] = table.model_copy(update=table_overrides)
        return self.model_copy(update=overrides)

    def _remove_pair(self, table: CostTable, pair_codes: list[int]) -> CostTable:
        remaining: CostTable = {}
        for first_class, row in table.items():
            for second_class, cost in row.items():
                if self.scheme.get_codes(first_class, second_class) != pair_codes:
                    remaining.setdefault(first_class, {})[second_class] = cost
        return remaining


def _get_object_radius(clauses: list[Clause]) -> float:
    radii = [0.0]
    for predicate in list_threshold_predicates(clauses):
        feature = parse_object_feature(predicate.feature)
        if feature:
            radii.append(feature.get_radius(predicate.threshold))
    return max(radii)


def _is_clause_usable(clause: Clause, codes: Sequence[int]) -> bool:
    predicates = [literal.atom for literal in clause.literals if isinstance(literal.atom, ClassPredicate)]
    return all(set(codes) & set(predicate.codes) for predicate in predicates)
