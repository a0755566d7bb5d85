"""What each column of a table is, and how its cells become the numbers that the engine reads."""
