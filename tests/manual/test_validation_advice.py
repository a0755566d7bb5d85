"""The advice of "What a score does not promise" that the manual's own examples do not show."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from fastforest import AutoForestRegressor, HistGradientBoostingRegressor, RandomForestRegressor

MAKE_TABLES = Path(__file__).parents[2] / "examples" / "make_tables.py"


@pytest.fixture(scope="module")
def visits():
    """Five visits of each patient. Half of the variance is the patient's own, so no R² can pass 0.5."""
    rng = np.random.default_rng(0)
    patient = np.arange(1000).repeat(5)
    X = rng.normal(size=(1000, 4))[patient] + rng.normal(0, 0.02, (5000, 4))
    return X, X[:, 0] + rng.normal(size=1000)[patient], patient


@pytest.fixture(scope="module")
def sales():
    table = pd.DataFrame(runpy.run_path(str(MAKE_TABLES))["sales"]())
    return table[["date", "promotion"]], table["sold"]


def test_autoforests_score_needs_groups(visits):
    X, y, patient = visits
    model = AutoForestRegressor(effort=0.1, random_state=0)
    assert model.fit(X, y).oob_score_ > 0.7
    assert 0.35 < model.fit(X, y, groups=patient).oob_score_ < 0.55


def test_early_stopping_needs_whole_subjects(visits):
    X, y, patient = visits
    seen, train, held_out = patient < 500, patient < 400, (patient >= 400) & (patient < 500)
    model = HistGradientBoostingRegressor(max_iter=200, early_stopping=True, random_state=0)
    by_rows = model.fit(X[seen], y[seen]).score(X[~seen], y[~seen])
    model.fit(X[train], y[train], X_val=X[held_out], y_val=y[held_out])
    assert model.score(X[~seen], y[~seen]) > by_rows + 0.05


def test_recent_errors_give_a_better_interval_for_later_dates_than_grouping_by_month(sales):
    X, y = sales
    forest = RandomForestRegressor(10, keep_targets=True, random_state=0)
    errors, by_month, by_errors = [], [], []
    for past, future in TimeSeriesSplit(8, test_size=91).split(X):
        forest.fit(X.iloc[past], y.iloc[past], groups=X["date"].iloc[past].dt.to_period("M"))
        ratios = y.iloc[future] / forest.predict(X.iloc[future])
        if len(errors) >= 4:
            low, high = forest.predict_quantiles(X.iloc[future], [0.05, 0.95]).T
            by_month.append(y.iloc[future].between(low, high).mean())
            by_errors.append(ratios.between(*np.quantile(errors[-4:], [0.05, 0.95])).mean())
        errors.append(ratios)
    assert np.mean(by_month) < 0.6
    assert np.mean(by_errors) == pytest.approx(0.9, abs=0.07)
