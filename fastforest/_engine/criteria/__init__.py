"""A file for each split criterion."""
