"""Read series, vectors and images from the files people have. Nothing here imports torch."""

from fuzzyext.readers.images import read_images
from fuzzyext.readers.options import Options
from fuzzyext.readers.samples import Samples
from fuzzyext.readers.series import read_series
from fuzzyext.readers.vectors import read_vectors

__all__ = ["Options", "Samples", "read_images", "read_series", "read_vectors"]
