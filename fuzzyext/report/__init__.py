"""One self-contained HTML page about a fitted model."""

from fuzzyext.report.page import render

__all__ = ["render"]
