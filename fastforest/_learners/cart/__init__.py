"""Single CART trees."""
