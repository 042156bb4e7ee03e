"""Templates of the poles and pylons that carry overhead lines.

A template's coordinates are u along the line, v across it and h above the ground.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from pointprior.simulation.sampling import Sampler

type Point = tuple[float, float, float]
type Ring = list[Point]
"""The four corners of a cross-section of a truss."""

_FOUNDATION_DEPTH = 4.0


@dataclass
class Support:
    height: float
    span: float
    """The typical distance between supports."""
    members: list[tuple[float, ...]] = field(default_factory=list)
    """The start, end and radius of each member."""
    attachments: list[tuple[float, float]] = field(default_factory=list)
    """The (v, h) of each conductor."""
    earth_attachments: list[tuple[float, float]] = field(default_factory=list)
    insulator_length: float = 0.2
    is_tension: bool = False
    """Whether the insulators are in line with the conductors, rather than hanging."""

    def add_member(self, start: Point, end: Point, radius: float) -> None:
        self.members.append((*start, *end, radius))

    def add_truss(self, start: Ring, end: Ring, panel_count: int, radius: float, is_cross_braced: bool = False) -> None:
        """Add four chords between two rings, with diagonal bracing on each face."""
        for start_corner, end_corner in zip(start, end, strict=True):
            self.add_member(start_corner, end_corner, radius)
        rings = np.linspace(start, end, panel_count + 1).tolist()
        for panel_index, (lower, upper) in enumerate(pairwise(rings)):
            for corner in range(4):
                next_corner = (corner + 1) % 4
                if is_cross_braced or panel_index % 2:
                    self.add_member(lower[corner], upper[next_corner], 0.55 * radius)
                if is_cross_braced or not panel_index % 2:
                    self.add_member(lower[next_corner], upper[corner], 0.55 * radius)
        for corner in range(4):
            self.add_member(end[corner], end[(corner + 1) % 4], 0.55 * radius)

    def add_cross_arm(self, root_half_width: float, tip_v: float, h: float, depth: float, radius: float) -> None:
        """Add a tapered truss from the body to `tip_v`, with an insulator at its tip."""
        root = _create_vertical_ring(math.copysign(root_half_width, tip_v), root_half_width, h, h + depth)
        tip = _create_vertical_ring(tip_v, 0.06, h, h + 0.05)
        self.add_truss(root, tip, max(int(abs(tip_v) / 1.6), 1), 0.7 * radius)
        self.add_insulator(tip_v, h)

    def add_insulator(self, v: float, h: float) -> None:
        """Attach a conductor to the structure at (v, h)."""
        length = self.insulator_length
        radius = min(0.05 + 0.05 * length, 0.13)
        if self.is_tension:
            self.add_member((-length, v, h - 0.15 * length), (0, v, h), radius)
            self.add_member((length, v, h - 0.15 * length), (0, v, h), radius)
            self.attachments.append((v, h - 0.15 * length))
        else:
            self.add_member((0, v, h), (0, v, h - length), radius)
            self.attachments.append((v, h - length))


def draw_pole(sampler: Sampler) -> Support:
    """Return a wooden or concrete pole for a low- or medium-voltage line."""
    height = sampler.draw_uniform(6.5, 14)
    pole = Support(height, span=height * sampler.draw_uniform(3, 6.5))
    radius = sampler.draw_uniform(0.09, 0.2)
    pole.add_member((0, 0, -_FOUNDATION_DEPTH), (0, 0, height), radius)
    style = sampler.draw_weighted({"cross_arm": 3, "vertical": 1.5, "cable": 1.2, "vault": 1})
    half_width = sampler.draw_uniform(0.5, 1.5)
    if style == "cross_arm":
        conductor_count = sampler.draw_integer(2, 4)
        for level in range(sampler.draw_weighted({1: 3, 2: 1})):
            h = height - 0.25 - 1.1 * level
            pole.add_member((0, -half_width, h), (0, half_width, h), 0.06)
            pole.attachments += [(v, h + 0.25) for v in np.linspace(-half_width, half_width, conductor_count).tolist()]
    elif style == "vault":
        for side in (-1, 1):
            pole.add_member((0, 0, height - 0.8), (0, side * half_width, height + 0.2), 0.05)
            pole.add_member((0, 0, height + 0.7), (0, side * half_width, height + 0.2), 0.05)
            pole.add_insulator(side * half_width, height + 0.2)
        pole.add_insulator(0, height + 0.7)
    else:
        conductor_count = 1 if style == "cable" else sampler.draw_integer(2, 5)
        spacing = sampler.draw_uniform(0.25, 0.6)
        pole.attachments += [(0.2, height - 0.2 - spacing * level) for level in range(conductor_count)]
    if sampler.draw_bernoulli(0.3):  # a telephone cable
        pole.attachments.append((0.15, height * sampler.draw_uniform(0.6, 0.75)))
    if sampler.draw_bernoulli(0.15):  # a transformer
        pole.add_member((0.4, 0, 0.68 * height), (0.4, 0, 0.68 * height + 1), 0.3)
    if sampler.draw_bernoulli(0.12):  # a strut
        pole.add_member((0, 0.3 * height, -1), (0, 0, 0.85 * height), radius)
    return pole


def draw_slim_pylon(sampler: Sampler) -> Support:
    """Return a narrow lattice or concrete support for a medium-voltage line."""
    height = sampler.draw_uniform(8, 32)
    pylon = _create_pylon(sampler, height, insulator_length=sampler.draw_uniform(0.35, 1))
    radius = sampler.draw_uniform(0.025, 0.055)
    top_half_width = sampler.draw_uniform(0.15, 0.42)
    base_half_width = top_half_width + height * sampler.draw_uniform(0.01, 0.045)
    if sampler.draw_bernoulli(0.72):
        base = _create_ring(base_half_width, -1.5)
        panel_count = int(height / (base_half_width + top_half_width) / sampler.draw_uniform(0.8, 1.4))
        pylon.add_truss(base, _create_ring(top_half_width, height), panel_count, radius, sampler.draw_bernoulli(0.4))
    else:
        top_half_width = sampler.draw_uniform(0.11, 0.2)
        pylon.add_member((0, 0, -_FOUNDATION_DEPTH), (0, 0, height / 2), 1.6 * top_half_width)
        pylon.add_member((0, 0, height / 2), (0, 0, height), top_half_width)
    arm_length = sampler.draw_uniform(0.9, 2.6)
    if sampler.draw_bernoulli(0.4):
        for side in (-1, 1):
            pylon.add_cross_arm(top_half_width, side * arm_length, height - 0.4, 0.4, radius)
        pylon.add_member((0, 0, height), (0, 0, height + 0.5), 0.07)
        pylon.attachments.append((0, height + 0.5))
    else:
        spacing = min(sampler.draw_uniform(0.8, 2.4), 0.1 * height)
        _add_arm_levels(sampler, pylon, top_half_width, arm_length, spacing, height - 0.6, radius)
        if sampler.draw_bernoulli(0.4):
            pylon.earth_attachments.append((0, height))
    return pylon


def draw_lattice_tower(sampler: Sampler) -> Support:
    """Return a transmission tower with cross-arms on one to three levels, or with a fork and a beam."""
    height = sampler.draw_uniform(18, 50)
    tower = _create_pylon(sampler, height, insulator_length=height * sampler.draw_uniform(0.04, 0.085))
    radius = sampler.draw_uniform(0.045, 0.07) + 0.001 * height
    base_half_width = height * sampler.draw_uniform(0.06, 0.135)
    waist_half_width = height * sampler.draw_uniform(0.018, 0.034)
    waist_h = height * sampler.draw_uniform(0.55, 0.7)
    waist = _create_ring(waist_half_width, waist_h)
    tower.add_truss(_create_ring(base_half_width, -2), waist, sampler.draw_integer(4, 7), radius, is_cross_braced=True)
    if sampler.draw_bernoulli(0.35):
        beam_h = 0.9 * height
        fork_v = height * sampler.draw_uniform(0.1, 0.18)
        for side in (-1, 1):
            tower.add_truss(waist, _create_ring(0.45 * waist_half_width, beam_h, side * fork_v), 5, 0.8 * radius)
        _add_beam(tower, beam_h, fork_v, fork_v * sampler.draw_uniform(1.5, 2), 0.5 * waist_half_width, radius)
        return tower
    neck_h = height * sampler.draw_uniform(0.86, 0.96)
    neck = _create_ring(0.65 * waist_half_width, neck_h)
    tower.add_truss(waist, neck, sampler.draw_integer(5, 8), radius, is_cross_braced=True)
    tower.add_truss(neck, _create_ring(0.08, height), 2, 0.7 * radius)
    arm_length = height * sampler.draw_uniform(0.1, 0.2)
    spacing = (neck_h - waist_h) / 2.3
    _add_arm_levels(sampler, tower, 0.8 * waist_half_width, arm_length, spacing, neck_h - 0.3 * spacing, radius)
    if sampler.draw_bernoulli(0.35):
        tower.add_member((0, -0.6 * arm_length, height), (0, 0.6 * arm_length, height), 2 * radius)
        tower.earth_attachments += [(-0.6 * arm_length, height), (0.6 * arm_length, height)]
    else:
        tower.earth_attachments.append((0, height))
    return tower


def draw_portal(sampler: Sampler) -> Support:
    """Return an H-frame or a guyed V-frame, with legs that are poles or trusses."""
    height = sampler.draw_log_uniform(11, 38)
    portal = _create_pylon(sampler, height, insulator_length=height * sampler.draw_uniform(0.05, 0.09))
    beam_h = 0.88 * height
    leg_v = height * sampler.draw_uniform(0.11, 0.2)
    is_lattice = sampler.draw_bernoulli(height / 40)
    foot_v = 0.3 if is_lattice and sampler.draw_bernoulli(0.5) else leg_v
    for side in (-1, 1):
        if is_lattice:
            foot = _create_ring(0.45, -2, side * foot_v)
            portal.add_truss(foot, _create_ring(0.4, beam_h, side * leg_v), int(height / 1.6), 0.05)
        else:
            portal.add_member((0, side * leg_v, -_FOUNDATION_DEPTH), (0, side * leg_v, beam_h), 0.18)
            portal.add_member((0, side * leg_v, 0.45 * height), (0, -side * leg_v, 0.75 * height), 0.06)
    _add_beam(portal, beam_h, leg_v, 2 * leg_v, 0.45 if is_lattice else 0.1, 0.06)
    return portal


def draw_monopole(sampler: Sampler) -> Support:
    """Return a tubular steel pylon."""
    height = sampler.draw_uniform(16, 42)
    pylon = _create_pylon(sampler, height, insulator_length=height * sampler.draw_uniform(0.04, 0.07))
    for section in range(4):
        radius = height * (0.018 - 0.004 * section)
        bottom = height * section / 4 if section else -_FOUNDATION_DEPTH
        pylon.add_member((0, 0, bottom), (0, 0, height * (section + 1) / 4), radius)
    _add_arm_levels(sampler, pylon, 0.1, height * sampler.draw_uniform(0.07, 0.14), 0.12 * height, 0.9 * height, 0.08)
    pylon.earth_attachments.append((0, height))
    return pylon


def draw_mast(sampler: Sampler) -> Support:
    """Return a telecommunications or floodlight mast, which carries no conductors."""
    height = sampler.draw_uniform(14, 50)
    mast = Support(height, span=0)
    if sampler.draw_bernoulli(0.55):
        base = _create_ring(height * sampler.draw_uniform(0.015, 0.08), -2)
        mast.add_truss(base, _create_ring(0.5, height), int(height / 2.2), 0.06, is_cross_braced=True)
    else:
        mast.add_member((0, 0, -_FOUNDATION_DEPTH), (0, 0, height), sampler.draw_uniform(0.18, 0.45))
    for _ in range(sampler.draw_integer(3, 9)):
        azimuth = sampler.draw_angle()
        h = height * sampler.draw_uniform(0.82, 1)
        u = 0.9 * math.cos(azimuth)
        v = 0.9 * math.sin(azimuth)
        mast.add_member((u, v, h - 1.6), (u, v, h), 0.17)
    return mast


def _create_pylon(sampler: Sampler, height: float, insulator_length: float) -> Support:
    span = height * sampler.draw_uniform(6, 11)
    return Support(height, span, insulator_length=insulator_length, is_tension=sampler.draw_bernoulli(0.3))


def _create_ring(half_width: float, h: float, centre_v: float = 0.0) -> Ring:
    signs = ((-1, -1), (1, -1), (1, 1), (-1, 1))
    return [(u_sign * half_width, centre_v + v_sign * half_width, h) for u_sign, v_sign in signs]


def _create_vertical_ring(v: float, half_width: float, bottom: float, top: float) -> Ring:
    return [(-half_width, v, bottom), (half_width, v, bottom), (half_width, v, top), (-half_width, v, top)]


def _add_arm_levels(
    sampler: Sampler,
    support: Support,
    root_half_width: float,
    arm_length: float,
    spacing: float,
    top_h: float,
    radius: float,
) -> None:
    """Add three levels of cross-arms on alternate sides or on both, or two levels on both sides."""
    layout = sampler.draw_weighted({"staggered": 2, "barrel": 1.5, "fir": 1, "danube": 1})
    relative_lengths = {
        "staggered": (1, 1, 1.15),
        "barrel": (0.9, 1.25, 1),
        "fir": (0.8, 1, 1.25),
        "danube": (1.1, 1.6),
    }
    for level, relative_length in enumerate(relative_lengths[layout]):
        sides = [(-1) ** level] if layout == "staggered" else [-1, 1]
        h = top_h - level * spacing
        for side in sides:
            tip_v = side * arm_length * relative_length
            support.add_cross_arm(root_half_width, tip_v, h, 0.3 * spacing, radius)
            if layout == "danube" and level == 1:
                support.add_insulator(0.55 * tip_v, h)


def _add_beam(support: Support, h: float, leg_v: float, tip_v: float, half_width: float, radius: float) -> None:
    """Add a horizontal beam with three conductors, and an earth-wire peak above each leg."""
    ends = [_create_vertical_ring(v, half_width, h, h + 2 * half_width) for v in (-leg_v, leg_v)]
    support.add_truss(ends[0], ends[1], max(int(leg_v), 2), 0.7 * radius)
    support.add_insulator(0, h)
    for side in (-1, 1):
        root = _create_vertical_ring(side * leg_v, half_width, h, h + 2 * half_width)
        support.add_truss(root, _create_vertical_ring(side * tip_v, 0.06, h, h + 0.1), 3, 0.7 * radius)
        support.add_insulator(side * 0.97 * tip_v, h)
        peak = _create_ring(0.05, support.height, side * leg_v)
        support.add_truss(_create_ring(half_width, h, side * leg_v), peak, 2, 0.6 * radius)
        support.earth_attachments.append((side * leg_v, support.height))
