"""Forks, Ctrl-C, scarce memory and Python's threads never cost the process or a fitted model.

test_threads.py and test_validation.py cover `n_jobs`, and test_input.py the layouts of an array.
"""

import itertools
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from support.learners import FAMILIES, adjust, can, each_of, exhaustive, needs, outputs, suited, variant
from support.processes import (
    allocated_bytes,
    hold_no_spare_memory,
    in_child,
    interrupt,
    limits_memory,
    room_for,
)
from support.tables import table_for
from support.trees import assert_same_trees

# Enough for ranking, growing and predicting each to start threads, even in a single tree.
THREADED_ROWS = 10_000
KIB = 1024
# What Python, NumPy and malloc may keep for reuse. One lost array of row numbers is more.
CACHED_BYTES = 32 * KIB

learner = each_of(FAMILIES)


def fit_and_predict(learner, X, y):
    return outputs(variant(learner).fit(X, y), X)


def fit_here_and_in_forks(learner):
    X, y = table_for(learner, THREADED_ROWS)
    expected = outputs(learner.fit(X, y), X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply(outputs, (learner, X)), expected)
        assert_array_equal(pool.apply(fit_and_predict, (learner, X, y)), expected)
    assert_array_equal(fit_and_predict(learner, X, y), expected)


def test_a_forked_child_and_its_parent_can_both_fit_after_threads_have_run(learner):
    in_child(fit_here_and_in_forks, variant(learner, n_jobs=2, max_depth=4))


def alternating(n_rows):
    """A table whose tree sheds a row at each level, so that growing it takes quadratic time."""
    return np.arange(n_rows, dtype=float)[:, None], np.arange(n_rows) % 2


def vast_table():
    """Half a billion cells, in the memory of one row and one column."""
    X = sliding_window_view(np.random.default_rng(0).random(60_000), 10_000)
    return X, np.arange(len(X)) % 2


def interrupt_second_fit(learner, make_table, stage, params):
    X, y = table_for(learner)
    expected = outputs(learner.fit(X, y), X)
    earlier_params = learner.get_params()
    interrupt(partial(adjust(learner, **params).fit, *make_table()), stage)
    assert_array_equal(outputs(learner, X), expected)
    assert_array_equal(outputs(learner.set_params(**earlier_params).fit(X, y), X), expected)


def test_ctrl_c_stops_ranking_and_leaves_the_earlier_model(learner):
    in_child(
        interrupt_second_fit, suited(learner, early_stopping=False), vast_table, "ranks.pyx", {"n_jobs": 2}
    )


@pytest.mark.parametrize("n_jobs", [1, 2])
@needs("full_growth")
def test_ctrl_c_stops_growth_within_a_tree_and_leaves_the_earlier_model(learner, n_jobs):
    # Random cuts halve the rows, so only a far longer table keeps their trees growing.
    table = partial(alternating, 100_000 if can(learner, "best_splits") else 1_000_000)
    stage = "booster.pyx" if can(learner, "split_gain") else "grower.pyx"
    in_child(interrupt_second_fit, exhaustive(learner), table, stage, {"n_jobs": n_jobs})


@pytest.mark.parametrize("n_jobs", [1, 2])
@needs("max_iter")
def test_ctrl_c_stops_a_tree_on_histograms_and_leaves_the_earlier_model(learner, n_jobs):
    table = partial(alternating, 100_000)
    in_child(interrupt_second_fit, exhaustive(learner), table, "booster.pyx", {"n_jobs": n_jobs})


def test_ctrl_c_stops_a_forest_of_many_small_trees_and_leaves_the_earlier_model(forest):
    params = {"n_estimators": 200_000, "max_depth": 1, "n_jobs": 2}
    in_child(interrupt_second_fit, forest, partial(alternating, 20_000), "grower.pyx", params)


def interrupt_prediction(learner, predict_meanwhile):
    X, y = alternating(2000)
    expected = outputs(learner.fit(X, y), X)
    answers = []

    def meanwhile():
        if predict_meanwhile:
            answers.append(outputs(learner, X))

    deepest_rows = np.broadcast_to(X[-1], (4_000_000, 1))
    interrupt(partial(learner.predict, deepest_rows), "predictor.pyx", meanwhile)
    assert bool(answers) == predict_meanwhile
    for answer in [*answers, outputs(learner, X)]:
        assert_array_equal(answer, expected)


@needs("full_growth")
@needs("whole_table")
def test_ctrl_c_stops_a_prediction_and_leaves_the_model(learner):
    in_child(interrupt_prediction, exhaustive(learner, n_jobs=2), False)


@needs("full_growth")
@needs("whole_table")
def test_one_thread_can_predict_in_the_middle_of_anothers_prediction(learner):
    # The signal follows the second prediction, and finds the first still going: so the GIL was free.
    in_child(interrupt_prediction, exhaustive(learner, n_jobs=1), True)


def predict_from_threads(learner):
    X, y = table_for(learner, THREADED_ROWS, missing=0.1)
    expected = outputs(learner.fit(X[:1000], y[:1000]), X)
    batches = [slice(start, start + size) for start in range(10) for size in (1, 100, THREADED_ROWS)]
    with ThreadPoolExecutor(4) as pool:
        for rows, answer in zip(
            batches, pool.map(lambda rows: outputs(learner, X[rows]), batches), strict=True
        ):
            assert_array_equal(answer, expected[rows])


def test_threads_that_share_a_model_each_get_their_own_answers(learner):
    in_child(predict_from_threads, variant(learner, n_jobs=2))


def failures_before_success(work, step, after_failure=lambda: None):
    """Give `work` no memory, and then more and more. Count the MemoryErrors."""
    for n_failures in itertools.count():
        try:
            with room_for(n_failures * step):
                work()
        except MemoryError:
            after_failure()
        else:
            return n_failures


def keeps_leaking(work):
    """Caches fill up and stop growing. A leak grows every time."""
    for _ in range(6):
        before = allocated_bytes()
        work()
        if allocated_bytes() - before < CACHED_BYTES:
            return False
    return True


def fit_in_scarce_memory(learner):
    hold_no_spare_memory()
    X, y = table_for(learner, THREADED_ROWS, missing=0.1)
    expected = outputs(learner.fit(X, y), X)
    earlier = outputs(learner.fit(X[:50], y[:50]), X[:50])

    def sweep():
        n_failures = failures_before_success(
            partial(learner.fit, X, y),
            step=32 * KIB,
            after_failure=lambda: assert_array_equal(outputs(learner, X[:50]), earlier),
        )
        assert n_failures >= 10
        assert_array_equal(outputs(learner, X), expected)
        # A model made in scarce memory takes more room or less, which would blur the count of what leaked.
        learner.fit(X[:50], y[:50])

    assert not keeps_leaking(sweep)


@limits_memory
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_fit_that_runs_out_of_memory_raises_leaks_nothing_and_leaves_the_earlier_model(learner, n_jobs):
    in_child(fit_in_scarce_memory, variant(learner, n_jobs=n_jobs, max_depth=6))


def predict_in_scarce_memory(learner):
    hold_no_spare_memory()
    X, y = table_for(learner)
    many_rows = np.tile(X, (250, 1))
    expected = outputs(learner.fit(X, y), many_rows)

    def sweep():
        assert failures_before_success(partial(outputs, learner, many_rows), step=32 * KIB) >= 10
        assert_array_equal(outputs(learner, many_rows), expected)

    assert not keeps_leaking(sweep)


@limits_memory
def test_a_prediction_that_runs_out_of_memory_raises_and_leaks_nothing(learner):
    in_child(predict_in_scarce_memory, variant(learner, n_jobs=2, max_depth=4))


def first_fit_in_scarce_memory(learner):
    hold_no_spare_memory()
    X, y = table_for(learner, THREADED_ROWS)
    expected = fit_and_predict(variant(learner, n_jobs=1), X, y)
    failures_before_success(partial(learner.fit, X, y), step=1024 * KIB)
    assert_array_equal(outputs(learner, X), expected)


@limits_memory
def test_having_no_memory_for_a_threads_stack_does_not_end_the_process(learner):
    in_child(first_fit_in_scarce_memory, variant(learner, n_jobs=8, max_depth=4))


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_read_only_memory_map_gives_the_model_of_its_values(learner, order, tmp_path):
    X, y = table_for(learner, missing=0.1)
    given = {"X": np.asarray(X, order=order), "y": y, "sample_weight": np.arange(len(y)) % 4 / 3}
    for name, array in given.items():
        np.save(tmp_path / f"{name}.npy", array)
    mapped = {name: np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in given}
    model = variant(learner).fit(**mapped)
    assert_same_trees(model, learner.fit(**given))
    assert_array_equal(outputs(model, mapped["X"]), outputs(learner, X))


def test_a_table_that_is_not_aligned_in_memory_gives_the_model_of_its_values(learner):
    X, y = table_for(learner, missing=0.1)
    records = np.zeros(len(X), [("flag", np.uint8), ("values", np.float64, X.shape[1])])
    records["values"] = X
    model = variant(learner).fit(records["values"], y)
    assert_same_trees(model, learner.fit(X, y))
    assert_array_equal(outputs(model, records["values"]), outputs(learner, X))
