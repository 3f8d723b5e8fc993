"""One module for each family of ops, whose ``cases(device)`` yields ``timing.Case`` objects."""
