"""Level effects: how CART's learners take a category of many levels.

A level explains only what the other columns leave. `pilot` finds what they leave, `shrinkage` turns that into
an effect for each level, and `cross_fitting` gives each row its level's effect from other rows. `fitting`
takes a table through those steps, and `table` hands the numbers to the engine.
"""
