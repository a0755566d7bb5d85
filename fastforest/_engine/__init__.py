"""Compiled drivers: they rank tables, grow trees and walk them."""

from importlib import import_module

from fastforest._engine.affinity import bound_cores, running_on

# Under OMP_PROC_BIND, GNU OpenMP binds the thread that loads it. A runtime that starts later, as ours may,
# would take that one core for all that there are.
with running_on(bound_cores()):
    try:
        import_module("fastforest._engine.parallel")
    except ModuleNotFoundError as error:
        error.add_note("These sources are not compiled. Start Python outside the clone, or run: make build")
        raise
