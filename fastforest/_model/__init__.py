"""Grown trees: their node accessors, how they combine, their leaf samples, importances and paths."""
