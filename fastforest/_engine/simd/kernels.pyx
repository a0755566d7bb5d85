"""The choice of an instruction set. Every set gives the same bits."""

import os


cdef extern from "vector.h":
    const Kernels* kernels_by_set "ff_kernels_by_set"
    int count_instruction_sets "ff_count_instruction_sets"()

NAMES = ("portable", "avx2", "avx512")
INSTRUCTION_SETS = NAMES[:count_instruction_sets()]


def use_instructions(name=None):
    """Use this instruction set or, by default, the best that FASTFOREST_INSTRUCTIONS allows."""
    global kernels, instruction_set
    name = name or os.environ.get("FASTFOREST_INSTRUCTIONS") or NAMES[2]
    if name not in NAMES:
        raise ValueError(f"FASTFOREST_INSTRUCTIONS is {name!r}. Set it to one of {', '.join(NAMES)}.")
    instruction_set = min(NAMES.index(name), len(INSTRUCTION_SETS) - 1)
    kernels = kernels_by_set[instruction_set]


def instructions_in_use():
    """Return the name of the instruction set that the kernels use."""
    return NAMES[instruction_set]


use_instructions()
