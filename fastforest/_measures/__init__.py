"""The arithmetic of splits, which `measures` and `export.explain_split` share."""
