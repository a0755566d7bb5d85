"""The one way in: it turns tables, targets and weights into the arrays that the engine reads."""
