"""What can be read from grown trees: their arrays, importances, paths, bags and pruning."""
