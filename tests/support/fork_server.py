"""What the server of child processes imports once, so that no child has to. It must never fit a model."""

import gc
import sys

sys.dont_write_bytecode = False  # Each child imports the module of its test.
gc.disable()

import numpy.testing

import fastforest.distributed
import fastforest.export
import fastforest.inspection
from support import learners, processes, tables, trees

# A child's collections then pass over these objects, and so do not copy the pages that they lie in.
gc.freeze()
gc.set_threshold(10_000)
gc.enable()
