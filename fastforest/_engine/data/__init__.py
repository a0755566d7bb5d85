"""The table as the engine reads it: matrix, ranks, bins and bags."""
