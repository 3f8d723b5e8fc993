import pytest


@pytest.fixture
def file(tmp_path):
    """Write text, or a DataFrame as CSV, and give its path."""

    def write(content, name="data.csv", encoding="utf-8"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write
