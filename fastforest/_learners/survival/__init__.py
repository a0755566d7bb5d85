"""Random survival forests, for times to an event that may be censored."""
