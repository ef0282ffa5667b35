import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from adaprl.pdl import PDCDataTransformer

FRAME = pd.DataFrame(
    {"grade": pd.Categorical(["b", "a"], ordered=True), "town": ["Ulm", "Bonn"], "age": [10, 30]}
)


def test_groups_follow_the_dtypes():
    transformer = PDCDataTransformer().fit(FRAME)
    assert_array_equal(transformer.transform(FRAME), [[-1, 0, 1, 1], [1, 1, 0, 0]])
    unseen = FRAME.assign(grade="z", town="Kiel")
    assert_array_equal(transformer.transform(unseen), [[-1, 0, 0, -1], [1, 0, 0, -1]])


def test_unnamed_columns_pass_through():
    transformer = PDCDataTransformer(ordinal_features=["town", "grade"])
    assert_array_equal(transformer.fit_transform(FRAME), [[1, 1, 10], [0, 0, 30]])


@pytest.mark.parametrize(
    ("y_type", "expected"),
    [
        ("numeric", [[1], [-1]]),
        ("ordinal", [[1], [0]]),
        ("string", [[0, 1], [1, 0]]),
        (None, [7, 3]),
    ],
)
def test_targets(y_type, expected):
    _, y = PDCDataTransformer(y_type=y_type).fit(FRAME, [7, 3]).transform(FRAME, [7, 3])
    assert_array_equal(y, expected)


def test_a_bad_y_type_is_named():
    with pytest.raises(ValueError, match="y_type"):
        PDCDataTransformer(y_type="text").fit(FRAME)


def test_in_a_pipeline(regressor):
    y = np.array([2.0, 5.0])
    assert_allclose(make_pipeline(PDCDataTransformer(), regressor).fit(FRAME, y).predict(FRAME), y)
