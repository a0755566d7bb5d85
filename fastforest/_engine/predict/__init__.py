"""Taking rows down trees."""
