"""What FCACC and DAFC share: the estimator, the training loop and the optimiser."""

from fuzzyext.deep.estimator import DeepClusterer
from fuzzyext.deep.learner import Learner, Plan, Targets

__all__ = ["DeepClusterer", "Learner", "Plan", "Targets"]
