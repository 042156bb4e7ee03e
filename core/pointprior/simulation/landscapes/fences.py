"""Fences, free-standing walls and hedges."""

from collections.abc import Iterable

from pointprior.simulation.landscapes.geometry import Rectangle
from pointprior.simulation.landscapes.primitives import ClassCode
from pointprior.simulation.landscapes.world import World

_PANEL_LENGTH = 5.0
_MAX_PANEL_SLOPE = 0.7


def add_fence(world: World, lines: Iterable[Rectangle]) -> None:
    """Add one style of wall, board fence or mesh fence along the centre lines of `lines`."""
    style = world.draw_weighted({"wall": 1, "boards": 1, "mesh": 1})
    height = world.draw_uniform(0.8, 2.6)
    if style == "wall":
        _add_panels(world, lines, ClassCode.FENCE, height, thickness=world.draw_uniform(0.2, 0.55))
    elif style == "boards":
        _add_panels(world, lines, ClassCode.FENCE, min(height, 2.1), thickness=0.06, opacity=0.7)
    else:
        extinction = world.draw_log_uniform(0.5, 4)
        _add_panels(world, lines, ClassCode.FENCE, height, thickness=0.16, extinction=extinction, opacity=0.25)


def add_hedge(world: World, lines: Iterable[Rectangle]) -> None:
    """Add a clipped hedge along the centre lines of `lines`."""
    _add_panels(
        world,
        lines,
        ClassCode.HIGH_VEGETATION,
        height=world.draw_log_uniform(0.9, 3.5),
        thickness=world.draw_log_uniform(0.7, 2.4),
        extinction=world.draw_log_uniform(3, 14),
        opacity=0.7,
        clumping=world.draw_uniform(0.3, 0.9),
    )


def _add_panels(
    world: World, lines: Iterable[Rectangle], code: ClassCode, height: float, thickness: float, **properties: float
) -> None:
    terrain = world.terrain
    reflectance = world.foliage_reflectance if code == ClassCode.HIGH_VEGETATION else world.draw_reflectance()
    for line in lines:
        for panel in line._replace(width=thickness).split_lengthwise(_PANEL_LENGTH):
            if panel.length == 0 or not terrain.is_point_free(panel.x, panel.y):
                continue
            start_height = terrain.get_height(*panel.locate_point(-panel.length / 2, 0))
            end_height = terrain.get_height(*panel.locate_point(panel.length / 2, 0))
            slope = (end_height - start_height) / panel.length
            if abs(slope) < _MAX_PANEL_SLOPE:
                base = (start_height + end_height) / 2
                top = base + height
                world.add_box(code, panel, base - 0.3, top, slope_u=slope, reflectance=reflectance, **properties)
