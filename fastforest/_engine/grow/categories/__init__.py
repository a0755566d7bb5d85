"""Putting a category's levels in order."""
