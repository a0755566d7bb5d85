"""Level effects: how CART's learners take a category of many levels.

A level explains only what the other columns leave. `shrinkage` turns those residuals into an effect for each
level, `fitting` gives each training row its level's effect from other rows, and `table` hands the numbers to
the engine.
"""
