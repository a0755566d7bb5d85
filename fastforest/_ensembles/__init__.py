"""How each kind of ensemble fits and predicts. The public classes add their parameters and docstrings."""
