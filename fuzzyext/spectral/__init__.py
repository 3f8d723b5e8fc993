"""From an embedding to clusters, through its neighbour graph."""
