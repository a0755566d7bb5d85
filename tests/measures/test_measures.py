import datetime as dt
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats
from sklearn.metrics import mutual_info_score
from support.textbook import shapes, weather

from fastforest.measures import (
    conditional_entropy,
    entropy,
    gain_ratio,
    gini,
    gini_reduction,
    information_content,
    information_gain,
    majority_vote_error,
    rank_features,
    split_information,
    weighted_gini,
)

OF_A_COLUMN = [conditional_entropy, information_gain, gain_ratio, weighted_gini, gini_reduction]


def to_places(expected, places=4):
    return pytest.approx(expected, abs=0.5 * 10**-places)


def random_column(n_levels=5, n_classes=3, n_rows=200):
    rng = np.random.default_rng(0)
    x = rng.integers(n_levels, size=n_rows)
    return x, (x + rng.integers(2, size=n_rows)) % n_classes


def test_the_shapes_example():
    X, y = shapes()
    assert entropy(y) == to_places(0.9544)
    assert conditional_entropy(X["shape"], y) == pytest.approx(0.5)
    assert [information_gain(X[name], y) for name in X] == to_places([0.4544, 0.3476])
    assert [gain_ratio(X[name], y) for name in X] == to_places([0.3233, 0.3642])
    assert rank_features(X, y)[0].feature == "shape"
    assert rank_features(X, y, "gain_ratio")[0].feature == "color"


@pytest.mark.parametrize(
    "counts",
    [
        [9, 5],
        (9, 0, 5),
        [9 / 14, 5 / 14],
        [Fraction(9, 14), Fraction(5, 14)],
        [1.62e308, 0.9e308],
        Counter(weather()[1]),
        Counter(weather()[1]).values(),
        weather()[1].value_counts(),
    ],
)
def test_counts_or_shares_stand_for_the_labels(counts):
    assert entropy(counts=counts) == pytest.approx(stats.entropy([9, 5], base=2))
    assert gini(counts=counts) == pytest.approx(1 - (81 + 25) / 196)


@pytest.mark.parametrize("measure", [entropy, gini])
def test_counts_and_shares_are_not_silently_taken_for_labels(measure):
    for shares in (
        [9 / 14, 5 / 14],
        [0.5, 0.5],
        [0.33] * 3,
        [0, 0.25, 0.75],
        [Fraction(1, 2)] * 2,
        {"a": 1},
        0.5,
    ):
        with pytest.raises(ValueError, match="counts="):
            measure(shares)
    for counts in [9, 5], [4, 0], [7, 7], weather()[1].value_counts():
        with pytest.warns(UserWarning, match="looks like counts.*counts="):
            assert measure(counts) == measure(list(map(str, counts)))
    for arguments in {}, {"y": ["a"], "counts": [1]}, {"sample_weight": [1], "counts": [1]}:
        with pytest.raises(TypeError, match="either y"):
            measure(**arguments)
    for counts in [], [0, 0], [3, -1], [1, np.nan], [[1, 2]], 5:
        with pytest.raises(ValueError, match="counts must list"):
            measure(counts=counts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "y", [[0, 1], [1.0, 0.0], [2, 1], [-1, 1], [9, 5, 5, 9], [0.5, 0.25] * 2, [0.5, 7.5]]
)
def test_numbers_are_still_labels(y):
    assert entropy(y) == 1


def test_the_gini_example():
    x, y = list("LLLLRRRRRR"), list("++++++----")
    assert [gini(y), gini(y[:4]), gini(y[4:])] == to_places([0.48, 0, 0.4444])
    assert [weighted_gini(x, y), gini_reduction(x, y)] == to_places([0.2667, 0.2133])


def test_quinlans_weather_example():
    X, y = weather()
    features, scores, thresholds = zip(*rank_features(X, y), strict=True)
    assert entropy(y) == to_places(0.940, 3)
    assert features == ("outlook", "humidity", "windy", "temperature")
    assert scores == to_places((0.247, 0.152, 0.048, 0.029), 3)
    assert set(thresholds) == {None}


@pytest.mark.parametrize(("n_levels", "n_classes"), [(5, 3), (150, 100)])
def test_information_agrees_with_scipy_and_scikit_learn(n_levels, n_classes):
    x, y = random_column(n_levels, n_classes)
    of_x, of_y = (stats.entropy(np.bincount(codes), base=2) for codes in (x, y))
    mutual = mutual_info_score(x, y) / math.log(2)
    assert entropy(y) == pytest.approx(of_y)
    assert split_information(x) == pytest.approx(of_x)
    assert information_gain(x, y) == pytest.approx(mutual)
    assert conditional_entropy(x, y) == pytest.approx(of_y - mutual)
    assert gain_ratio(x, y) == pytest.approx(mutual / of_x)
    assert gini(y) == pytest.approx(np.mean(y[:, None] != y))


@pytest.mark.parametrize("scale", [1, 0.1, 1e-300, 1e307])
def test_weights_count_as_repeated_rows_at_any_scale(scale):
    x, y = random_column()
    counts = np.random.default_rng(1).integers(4, size=len(x))
    x = np.where(np.arange(len(x)) % 7, x, np.nan)
    xs, ys, weights = x.repeat(counts), y.repeat(counts), counts * scale
    for measure in OF_A_COLUMN:
        assert measure(x, y, weights) == pytest.approx(measure(xs, ys))
        (weighted,), (plain,) = (
            rank_features(x[:, None], y, measure, weights),
            rank_features(xs[:, None], ys, measure),
        )
        assert weighted == pytest.approx(plain)
    assert [entropy(y, weights), gini(y, weights)] == pytest.approx([entropy(ys), gini(ys)])
    assert split_information(x, weights) == pytest.approx(split_information(xs))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_missing_values_are_treated_as_in_c45(missing):
    X, y = weather()
    x = X["outlook"].tolist()
    x[11] = missing  # leaves sunny (2, 3), overcast (3, 0) and rainy (3, 2)
    left = 10 / 13 * stats.entropy([2, 3], base=2)
    gain, split = 13 / 14 * (stats.entropy([8, 5], base=2) - left), stats.entropy([5, 3, 5, 1], base=2)
    assert conditional_entropy(x, y) == pytest.approx(left)
    assert information_gain(x, y) == pytest.approx(gain)
    assert split_information(x) == pytest.approx(split)
    assert gain_ratio(x, y) == pytest.approx(gain / split)
    assert gini_reduction(x, y) == pytest.approx(13 / 14 * (80 / 169 - 10 / 13 * 12 / 25))


@pytest.mark.parametrize("x", [[None] * 4, ["a"] * 4, [np.nan] * 4, [0.0, -0.0, 0.0, -0.0]])
def test_a_column_of_one_value_or_none_tells_nothing(x):
    y = [0, 1, 0, 1]
    assert [measure(x, y) for measure in OF_A_COLUMN] == [1, 0, 0, 0.5, 0]
    assert str(split_information(x)) == str(entropy(["a"])) == "0.0"
    assert rank_features(pd.DataFrame({"x": x}), y) == [("x", 0, None)]


@pytest.mark.parametrize(
    "container",
    [list, tuple, np.array, pd.Series, pd.Categorical, pd.Index, pd.DataFrame, pl.Series, pa.array],
)
@pytest.mark.parametrize(
    "pair", [("a", "b"), (True, False), (0.5, 1.5), (2**60, 2**60 + 1), (dt.date(2024, 1, 1), dt.date.max)]
)
def test_columns_and_labels_can_be_of_any_type(container, pair):
    x, y = (container([pair[code] for code in codes]) for codes in ([0, 0, 1, 1], [0, 0, 0, 1]))
    assert information_gain(x, y) == pytest.approx(stats.entropy([3, 1], base=2) - 0.5)


@pytest.mark.parametrize("measure", OF_A_COLUMN)
def test_a_numeric_column_gets_the_best_of_all_thresholds(measure):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(60, 3)).round(1)
    y = np.digitize(X[:, 1] + rng.normal(size=60), [-0.5, 0.5])
    X[rng.random(X.shape) < 0.2] = np.nan
    ranking = rank_features(X, y, measure.__name__)
    chooser = gini_reduction if "gini" in measure.__name__ else information_gain
    for feature, score, threshold in ranking:
        x = X[:, feature]
        values = np.unique(x[~np.isnan(x)])
        tests = {cut: np.where(np.isnan(x), np.nan, x <= cut) for cut in (values[1:] + values[:-1]) / 2}
        best = max(tests, key=lambda cut: round(chooser(tests[cut], y), 12))
        assert (threshold, score) == pytest.approx((best, measure(tests[best], y)))
    scores = [entry.score for entry in ranking]
    assert scores == sorted(scores, reverse=measure not in (conditional_entropy, weighted_gini))
    assert rank_features(sparse.csr_array(X), y, measure) == ranking


def test_thresholds_are_in_the_columns_own_terms_and_ties_keep_the_tables_order():
    X = pd.DataFrame(
        {
            "size": pd.Categorical(["S", "M", "L", "L"], ["S", "M", "L"], ordered=True),
            "day": pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-04", "2024-01-09"]),
            "flag": [True, True, False, False],
            "stamp": [20250102, 20250103, 20250104, 20250105],
            "code": [1, 3, 2, 2],
        }
    )
    ranking = rank_features(X, list("aabb"), categorical_features=["code"])
    assert [entry.feature for entry in ranking] == list(X)
    assert [entry.threshold for entry in ranking] == [
        "M",
        np.datetime64("2024-01-03"),
        None,
        20250103.5,
        None,
    ]


def test_information_content():
    assert information_content([[1, 0.5], [0.25, 0]]).tolist() == [[0, 1], [2, math.inf]]
    assert repr(information_content(1)) == "0.0"


def test_25_voters_example():
    assert majority_vote_error(25, 0.35) == to_places(0.0604)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 24, 25, 200])
@pytest.mark.parametrize("p", [0, 1e-9, 0.35, 0.5, 0.9, 1])
def test_a_vote_is_a_binomial_tail_with_half_of_the_ties(n, p):
    q = Fraction(p)
    chances = {k: math.comb(n, k) * q**k * (1 - q) ** (n - k) for k in range((n + 1) // 2, n + 1)}
    expected = sum(chance / (2 if 2 * k == n else 1) for k, chance in chances.items())
    assert majority_vote_error(n, p) == pytest.approx(float(expected), rel=1e-10, abs=1e-300)


@pytest.mark.parametrize("n", [10**8, 10**12 + 1, 10**20])
def test_very_many_voters_follow_the_normal_limit(n):
    rates = np.array([0.35, 0.5 - 1 / math.sqrt(n), 0.5, 0.65])
    assert majority_vote_error(n, rates) == pytest.approx([0, stats.norm.cdf(-2), 0.5, 1], rel=1e-5)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (entropy, ([],), "y is empty"),
        (entropy, ("aab",), "Pass a list"),
        (entropy, (["a", None],), "1 missing"),
        (entropy, ([[0, 1], [1, 0]],), "one column of labels"),
        (gini, ([0, 1], [1, -1]), "not negative"),
        (gini, ([0, 1], [0, 0]), "zero in every row"),
        (information_gain, ([0, 1, 1], [0, 1]), "x has 3 rows but y has 2"),
        (information_gain, ([[0, 1], [1, 0]], [0, 1]), "Use rank_features"),
        (information_content, (1.5,), "from 0 to 1"),
        (information_content, (np.nan,), "from 0 to 1"),
        (majority_vote_error, (0, 0.3), "at least 1"),
        (majority_vote_error, (2.5, 0.3), "whole number"),
        (majority_vote_error, (3, 35), "error_rate must be a probability"),
        (rank_features, ([[0], [1]], [0, 1], "gain"), "'information_gain', 'gain_ratio'"),
        (rank_features, ([[0], [1]], [0, 1], entropy), "measure must be"),
        (rank_features, ([[0], [1]], [0.5, 1.2]), "looks continuous"),
    ],
)
def test_bad_arguments_are_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


def test_a_long_table_is_ranked_by_the_planted_signal():
    X = np.random.default_rng(0).random((30_000, 4)).round(2)
    best, *others = rank_features(X, X[:, 2] > 0.305)
    assert best == pytest.approx((2, entropy(X[:, 2] > 0.305), 0.305))
    assert max(entry.score for entry in others) < 0.001
