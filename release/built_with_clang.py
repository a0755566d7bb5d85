"""Fail unless clang compiled fastforest and libomp runs its threads. `make newest` runs this on Linux."""

import sys
from pathlib import Path

from threadpoolctl import threadpool_info

import fastforest

fastforest.show_versions()
modules = sorted(Path(fastforest.__file__).parent.rglob("*.so"))
# A compiler signs what it compiles. gcc's name is there in any case, from the start-up files.
if not modules or not all(b"clang version" in module.read_bytes() for module in modules):
    sys.exit("fastforest was not compiled by clang.")
if not fastforest._engine.parallel.HAS_OPENMP:
    sys.exit("fastforest was built without OpenMP.")
# scikit-learn's wheel brings a libgomp, so it is not enough to see which runtimes are loaded.
linked = Path(fastforest._engine.parallel.__file__).read_bytes()
if b"libomp.so" not in linked or "libomp" not in {pool["prefix"] for pool in threadpool_info()}:
    sys.exit("fastforest's OpenMP runtime is not libomp.")
