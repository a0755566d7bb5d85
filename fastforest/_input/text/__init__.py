"""Text that is not a category: numbers, dates and times as people write them."""
