"""The C headers, and the choice among their instruction sets."""
