"""The default scene: streets and lots on a continuous terrain.

A block is a list of solids (`solids`), placed lot by lot (`lots`) and scanned by ray casting (`scanner`). Each seed
gives a fixed scene, which demonstrations and users' tests depend on, so the order of the random draws must not change.
"""
