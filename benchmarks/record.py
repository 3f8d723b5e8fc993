"""Keeps current results as CSV."""

from pathlib import Path
from typing import Any

import pandas as pd

RESULTS = Path(__file__).parent / "results"


def record(path: Path, rows: list[dict[str, Any]], key: list[str]) -> None:
    """Add rows to a file, in place of earlier ones with the same values of `key`."""
    table = pd.DataFrame(rows)
    if path.exists():
        table = pd.concat([pd.read_csv(path), table]).drop_duplicates(key, keep="last")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    table.to_csv(draft, index=False, float_format="%.4g")
    draft.replace(path)
