"""What goes with the rows of a table: labels, numeric and survival targets, weights and groups."""
