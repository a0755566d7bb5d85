"""Gradient boosting's numerics: losses, leaf values, the starting score and the rounds."""
