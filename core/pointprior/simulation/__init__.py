"""Simulated airborne surveys: a generated world, scanned by a model of a LiDAR.

`town` generates the default scene, which has labels in two class schemes. `landscapes` generates the other kinds of
scene. `survey` joins either into a cloud of any size, and `training_scenes` supplies single scenes to training.
"""
