"""The operations that run tile by tile: classify, refine, audit and features.

`base` describes the lifecycle of a stage, and `registry` lists the stages. The command line builds its help from the
registry, so a stage module imports numba and torch only inside the methods that need them.
"""
