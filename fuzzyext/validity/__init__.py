"""Evidence that a partition of points holds groups, and the choice of K that rests on it."""
