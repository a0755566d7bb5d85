"""The progress bar behind `verbose`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(verbose: int, n_trees: int, unit: str = "tree") -> Iterator[Callable[[int], object] | None]:
    """Show a bar on standard error and yield a callback for the count of finished trees; None if quiet."""
    if not verbose:
        yield None
        return
    from tqdm import tqdm  # Imported here so that quiet fits do not pay for it.

    with tqdm(total=n_trees, desc="Growing", unit=unit) as bar:
        yield lambda n_finished: bar.update(n_finished - bar.n)
        bar.update(n_trees - bar.n)
