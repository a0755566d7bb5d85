"""How each kind of ensemble is fitted and heard. The public classes add their parameters and manuals."""
