"""What MkDocs runs before it builds the manual."""

import inspect

import fastforest


def on_startup(**_):
    """Give each estimator's own methods its public module, which the class already names.

    Otherwise mkdocstrings looks for a method in the private module, whose class leads back to the public one.
    """
    for estimator in filter(inspect.isclass, vars(fastforest).values()):
        for member in map(inspect.unwrap, vars(estimator).values()):
            if inspect.isfunction(member) and member.__qualname__.startswith(f"{estimator.__name__}."):
                member.__module__ = estimator.__module__
