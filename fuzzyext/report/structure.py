"""The verdict on structure, under the name that the command line imports."""

from fuzzyext.base import FuzzyClusterer

assess = FuzzyClusterer.structure
