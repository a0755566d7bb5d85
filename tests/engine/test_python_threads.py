"""The threads that read columns and run AutoForest's stages."""

import threading

import pytest

from fastforest._engine.python_threads import map_in_threads


def test_results_keep_the_order_of_the_items():
    assert map_in_threads(str, range(100), 3) == [str(item) for item in range(100)]


def test_the_first_items_error_is_raised_even_if_it_comes_last():
    failed = threading.Event()

    def refuse(item):
        if item == "first":
            assert failed.wait(60)
        raise ValueError(item)

    with pytest.raises(ValueError, match="first"):
        map_in_threads(refuse, ["first", "second"], 2, failed)
