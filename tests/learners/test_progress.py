from numpy.testing import assert_array_equal
from support.learners import outputs, variant
from support.tables import table_for


def test_learners_are_silent_by_default(learner, capfd):
    X, y = table_for(learner)
    learner.fit(X, y).predict(X)
    assert tuple(capfd.readouterr()) == ("", "")


def test_verbose_shows_a_bar_that_counts_trees(forest, capfd):
    variant(forest, n_estimators=23, verbose=1).fit(*table_for(forest))
    assert "23/23" in capfd.readouterr().err


def test_showing_progress_does_not_change_the_forest(forest):
    X, y = table_for(forest)
    quiet, verbose = (variant(forest, n_estimators=23, verbose=level).fit(X, y) for level in (0, 1))
    assert_array_equal(outputs(verbose, X), outputs(quiet, X))
