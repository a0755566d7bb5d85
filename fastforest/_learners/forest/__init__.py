"""Random forests, balanced forests and extra trees."""
