"""The grow loop of histogram boosting, on integer sums that no order of addition can change."""
