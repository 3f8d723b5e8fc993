"""Fuzzy c-means on any table of points: the solver, its starts, chunked tables and ranks."""
