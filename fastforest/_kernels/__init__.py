"""Inline pieces of the compiled modules."""
