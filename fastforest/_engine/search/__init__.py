"""A file for each strategy of the split search."""
