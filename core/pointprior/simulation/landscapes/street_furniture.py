"""Lamp posts, signs and small objects."""

from pointprior.simulation.landscapes.geometry import Rectangle
from pointprior.simulation.landscapes.primitives import ClassCode
from pointprior.simulation.landscapes.world import World


def add_lamp_post(world: World, x: float, y: float, base: float, height: float, arm_heading: float) -> None:
    """Add a post with a lantern, which taller posts carry on an arm."""
    top = base + height
    world.add_post(ClassCode.POLE, x, y, base - 0.5, top, 0.04 + 0.005 * height)
    arm_length = max(0.3 * (height - 4.5), 0.0)
    post = Rectangle(x, y, 0, 0, arm_heading)
    world.add_box(ClassCode.POLE, post.create_child(arm_length / 2, 0, arm_length, 0.1), top - 0.1, top, opacity=0.3)
    world.add_box(ClassCode.POLE, post.create_child(arm_length, 0, 0.75, 0.38), top - 0.2, top + 0.05, opacity=0.7)


def add_small_object(world: World, x: float, y: float) -> None:
    """Add a sign, or a bin, bench, cabinet or bale."""
    if not world.terrain.is_point_free(x, y):
        return
    base = world.terrain.get_height(x, y)
    if world.draw_bernoulli(0.15):
        top = base + world.draw_uniform(2.4, 4)
        world.add_post(ClassCode.POLE, x, y, base, top, 0.04)
        world.add_box(ClassCode.POLE, Rectangle(x, y, 0.7, 0.06, world.draw_angle()), top - 0.7, top, opacity=0.5)
        return
    footprint = Rectangle(x, y, world.draw_log_uniform(0.6, 2.8), world.draw_log_uniform(0.5, 1.5), world.draw_angle())
    world.add_box(ClassCode.OTHER, footprint, base - 0.2, base + world.draw_uniform(0.5, 1.6), roughness=0.04)
