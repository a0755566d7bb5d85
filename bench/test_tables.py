"""Fit and predict on whole tables, with each learner."""

import itertools

import pytest

from bench import contenders, memory, tables
from bench.timing import predictor, time_fit

# scikit-learn grows a single tree on one thread, so we do too.
THREADS = {"DecisionTree": 1, "RandomForest": contenders.THREADS}


def each_case(*learners):
    cases = [
        (learner, task, table, contender)
        for learner in learners
        for task in tables.BUILT_IN
        for table in tables.names(task)
        for contender in contenders.installed(learner)
    ]
    return pytest.mark.parametrize(("learner", "task", "table", "contender"), cases)


@each_case(*THREADS)
def test_fit(benchmark, report, learner, task, table, contender):
    benchmark.group = f"fit: {learner}, {table}"
    split = tables.load(task, table)
    model = contenders.make_model(contender, learner, task, THREADS[learner])
    fitted = time_fit(benchmark, model, split.X_train, split.y_train)
    benchmark.extra_info["score"] = fitted.score(split.X_test, split.y_test)
    report(f"score: {learner}, {table}", benchmark.extra_info["score"])


@each_case(*THREADS)
def test_predict(benchmark, learner, task, table, contender):
    benchmark.group = f"predict: {learner}, {table}"
    split = tables.load(task, table)
    model = contenders.make_model(contender, learner, task, THREADS[learner])
    benchmark(predictor(model.fit(split.X_train, split.y_train)), split.X_test)


@pytest.mark.parametrize(
    ("learner", "contender"),
    [(learner, contender) for learner in THREADS for contender in contenders.installed(learner)],
)
def test_one_row(benchmark, learner, contender):
    benchmark.group = f"one row: {learner}"
    split = tables.load("classification", "clusters")
    model = contenders.make_model(contender, learner, "classification", threads=1)
    predict = predictor(model.fit(split.X_train, split.y_train))
    # The same row every time would keep its paths in the cache and in the branch predictor.
    rows = itertools.cycle([row[None, :] for row in split.X_test])
    benchmark(lambda: predict(next(rows)))


@memory.needs_proc
@each_case("RandomForest")
def test_peak_memory(report, learner, task, table, contender):
    split = tables.load(task, table)
    model = contenders.make_model(contender, learner, task)
    peak = memory.peak_fit_mebibytes(model, split.X_train, split.y_train)
    report(f"peak MiB: {learner}, {table}", peak)
