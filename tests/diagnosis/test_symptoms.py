"""How an answer is wrong, as the grouping of failures sees it."""

from math import inf, nan

import numpy as np
import pytest

from poolcert.conformance.execution import symptoms


@pytest.mark.parametrize(
    ("got", "right", "shown"),
    [
        ([0.0, 0.0], [3.0, -2.0], {"zero", "small"}),
        ([0.0, 5.0], [3.0, 2.0], set()),
        ([nan], [1.0], {"nan", "garbage"}),
        ([nan, 7.0], [1.0, 2.0], {"garbage"}),
        ([3e38], [inf], {"infinity lost", "low", "small"}),
        ([1.001], [1.0], {"near", "high", "large"}),
        ([2.0, 1.0], [1.0, 2.0], {"misplaced"}),
        ([4], [5], {"off by one", "low", "small"}),
    ],
)
def test_every_wrong_element_shows_a_symptom_and_any_shows_garbage(got, right, shown):
    finite = set() if "garbage" in shown else {"finite"}
    assert symptoms.of_values(np.array(got), np.array(right)) == shown | finite


def test_a_shape_can_have_more_axes_and_fewer_elements():
    assert symptoms.of_shape((1, 2, 1), (2, 2)) == {"more axes", "shorter"}
