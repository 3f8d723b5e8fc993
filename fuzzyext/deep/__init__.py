"""What FCACC and DAFC share: the estimator, the training loop and the optimiser."""
