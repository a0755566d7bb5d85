"""Growing trees: builders and pruning."""
