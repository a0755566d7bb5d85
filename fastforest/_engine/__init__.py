"""Compiled drivers: they rank tables, grow trees and walk them."""

from fastforest._engine.affinity import cores_of_gnu_runtimes, running_on

# Under OMP_PROC_BIND, GNU OpenMP binds the thread that loads it. A runtime that starts later, as ours may,
# would take that one core for all that there are.
with running_on(cores_of_gnu_runtimes()):
    from fastforest._engine import parallel as parallel
