"""Read series, vectors and images from the files people have. Nothing here imports torch.

`header`, `roles`, `layout` and `clock` decide a `Plan`. `rows`, `recordings` and `grid` apply it.
"""

from fuzzyext.readers.images import read_images
from fuzzyext.readers.plan import Options, Plan
from fuzzyext.readers.samples import Samples
from fuzzyext.readers.series import read_series
from fuzzyext.readers.vectors import read_vectors

__all__ = ["Options", "Plan", "Samples", "read_images", "read_series", "read_vectors"]
