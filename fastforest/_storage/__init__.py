"""The model file, and the same bytes inside pickles. docs/file-format.md is their specification."""
