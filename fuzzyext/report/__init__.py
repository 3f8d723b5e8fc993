"""One self-contained HTML page about a fitted model."""

from fuzzyext.report.page import render, summary

__all__ = ["render", "summary"]
