import copy
import pickle

import joblib
import pytest
from numpy.testing import assert_array_equal
from support.learners import outputs, variant
from support.tables import table_for
from support.trees import bag_counts, bits, trees_of


def through_pickle(model, folder):
    return pickle.loads(pickle.dumps(model))


def through_deepcopy(model, folder):
    return copy.deepcopy(model)


def through_a_read_only_memory_map(model, folder):
    joblib.dump(model, folder / "model.joblib")
    return joblib.load(folder / "model.joblib", mmap_mode="r")


@pytest.mark.parametrize("restore", [through_pickle, through_deepcopy, through_a_read_only_memory_map])
def test_a_restored_model_is_the_same_bit_for_bit(learner, restore, tmp_path):
    X, y = table_for(learner, missing=0.1)
    restored = restore(learner.fit(X, y), tmp_path)
    assert restored.get_params() == learner.get_params()
    assert list(map(bits, trees_of(restored))) == list(map(bits, trees_of(learner)))
    assert_array_equal(outputs(restored, X), outputs(learner, X))
    assert_array_equal(restored.feature_importances_, learner.feature_importances_)


def test_a_restored_forest_keeps_its_bags_and_out_of_bag_score(forest):
    model = variant(forest, n_estimators=40, oob_score=True).fit(*table_for(forest))
    restored = pickle.loads(pickle.dumps(model))
    assert restored.oob_score_ == model.oob_score_
    assert_array_equal(bag_counts(restored, 200), bag_counts(model, 200))


def test_one_member_of_a_forest_can_be_pickled_alone(forest):
    X, y = table_for(forest)
    member = forest.fit(X, y).estimators_[2]
    assert_array_equal(outputs(pickle.loads(pickle.dumps(member)), X), outputs(member, X))


def test_a_pickle_does_not_carry_the_training_table(learner):
    X, y = table_for(learner, 20_000)
    assert len(pickle.dumps(variant(learner, max_depth=2).fit(X, y))) < X.nbytes / 2
