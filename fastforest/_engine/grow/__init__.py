"""Growing trees: builders, pruning and histograms."""
