"""Grown trees: their node accessors, how they combine, their importances and their paths."""
