"""What all estimators share: bases, fitted state, parameter checks and docs, and threads."""
