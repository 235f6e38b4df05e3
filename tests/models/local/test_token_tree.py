"""Which nodes see which, at the sizes where node numbers need more bits."""

import numpy as np
import pytest

from vlmeval.models.local.token_tree import grow


@pytest.mark.parametrize("size", [255, 256, 257, 65535, 65536, 65537])
def test_the_last_nodes_see_their_own_branch(size):
    trunk = tuple(range(size - 2))
    tree = grow([(*trunk, 1), (*trunk, 2)], [1, 1])
    visible = tree.sees(np.array([size - 2, size - 1]), np.arange(size))
    assert visible[:, :-2].all()
    assert visible[:, -2:].tolist() == [[True, False], [False, True]]
