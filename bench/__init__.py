"""Benchmarks of fastforest beside its peers. README.md says how to run them."""
