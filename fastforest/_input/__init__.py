"""The input path, which turns tables, targets and weights into the arrays that the engine reads."""
