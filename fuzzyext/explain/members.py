"""Which samples to show."""

import numpy as np
from scipy.stats import rankdata


def most_typical(memberships: np.ndarray, scores: np.ndarray, members: np.ndarray) -> np.ndarray:
    """These rows of one cluster, the most typical first.

    Those rank high both in membership and in score, since a sample that is far from everything
    can still have a membership near 1.
    """
    ranks = rankdata(memberships[members].max(axis=1)) + rankdata(scores[members])
    return members[np.argsort(-ranks, kind="stable")]
