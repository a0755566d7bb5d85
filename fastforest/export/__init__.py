"""Fitted trees as text, pictures and rules, in the training table's own names and values."""

__all__: list[str] = []
