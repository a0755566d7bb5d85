"""Forcing a strategy, and counting what each one searches, for tests and benchmarks."""

from fastforest._engine.simd.kernels import use_instructions

STRATEGIES = (
    "sort", "count", "bound", "all_pairs", "random_cut", "screen", "across_features", "small_subtree",
    "presorted", "random_subtree",
)
forced = NO_STRATEGY


def force(strategy=None, instructions=None):
    """Use one strategy wherever it applies, and one instruction set. None restores the default."""
    global forced, is_recording
    use_instructions(instructions)
    forced = NO_STRATEGY if strategy is None else STRATEGIES.index(strategy)
    is_recording = True
    for index in range(len(STRATEGIES)):
        visits[index] = 0


def strategies_run():
    """Return the rows × features that each strategy has searched since `force`. Threads may miss a few."""
    return {name: visits[index] for index, name in enumerate(STRATEGIES) if visits[index]}
