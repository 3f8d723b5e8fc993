"""However a table was saved, it reads the same or stops with the cause."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from fuzzyext.readers import read_series, read_vectors, table

CLEAN = """name,income,balance
Ana,1200.5,-3.25
Béa,980.25,4.5
007,2100.75,-0.5
NA,1500.5,8.75
"""
IDS = ["Ana", "Béa", "007", "NA"]
VALUES = [[1200.5, -3.25], [980.25, 4.5], [2100.75, -0.5], [1500.5, 8.75]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)

FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "decimal commas": EUROPEAN,
    "thousands points": re.sub(r";(\d)(\d{3}),", r";\1.\2,", EUROPEAN),
    "thousands spaces": re.sub(r";(\d)(\d{3}),", ";\\1\xa0\\2,", EUROPEAN),
    "thousands commas": re.sub(r",(\d)(\d{3}\.\d+)", r',"$\1,\2"', CLEAN),
    "accountants' minus": re.sub(r"-([\d.]+)", r"(\1)", CLEAN),
    "typographic minus": CLEAN.replace("-", "−"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "padding": CLEAN.replace(",", " , "),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n") + "  \n,,\n",
    "title": "Customers, by income\n\n" + CLEAN,
    "export details": "Exported,2024-01-05\nRows,4\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "group names": ",money,money\n" + CLEAN,
    "units": f"{HEADER}\n,EUR,EUR\n{BODY}",
    "totals": CLEAN + "Total,5782,9.5\n",
    "footnote": CLEAN + "\nSource: our books\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_read_the_same(file, form):
    samples = read_vectors(file(FORMS[form]))
    assert (samples.ids, samples.columns) == (IDS, ["income", "balance"])
    assert samples.data.tolist() == VALUES and not samples.skipped


def frame():
    return pd.DataFrame(VALUES, pd.Index(IDS, name="name"), ["income", "balance"])


def test_parquet_keeps_its_index(tmp_path):
    frame().to_parquet(tmp_path / "data.parquet")
    samples = read_vectors(tmp_path / "data.parquet")
    assert (samples.ids, samples.data.tolist()) == (IDS, VALUES)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_workbook(tmp_path):
    path = tmp_path / "data.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["Made in May"]}).to_excel(book, sheet_name="Notes", index=False)
        frame().to_excel(book, sheet_name="May", startrow=2, startcol=1)
    samples = read_vectors(path)
    assert (samples.ids, samples.data.tolist()) == (IDS, VALUES)

    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        (2 * frame()).to_excel(book, sheet_name="June")
    with pytest.raises(ValueError, match="`May`, `June`.*--sheet"):
        read_vectors(path)
    assert read_vectors(path, sheet="June").data[0, 0] == 2401


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("980.25", "about 980"), "row 3, column `income`: 'about 980'.*--na-values"),
        (CLEAN.replace("980.25", "-inf"), "row 3, column `income` is infinite"),
        (CLEAN.replace("980.25", "980,25"), "row 3 has more cells"),
        ('name,a,b\nx,"1,200",3\ny,"2,500",4\n', "--decimal"),
        ("name;a;b\nx;1.200;3\ny;2.500;4\n", "--decimal"),
        ("x,2.5,1.5,7.5\n" + "1.5,0.5,3.5,2.5\n" * 4, "--header 1 or --header 0"),
    ],
)
def test_refusals_name_the_cause(file, text, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read_vectors(file(text))


def test_options_settle_numbers_and_encodings(file):
    path = file("name;a;b\nx;1.200;3\ny;2.500;4\n")
    assert read_vectors(path, decimal=",").data[0, 0] == 1200
    assert read_vectors(path, decimal=".").data[0, 0] == 1.2
    path = file(CLEAN, encoding="cp1252")
    with pytest.raises(ValueError, match="--encoding"):
        read_vectors(path)
    assert read_vectors(path, encoding="cp1252").ids == IDS


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy", ".npz", ".ts", ".pdf"])
def test_a_file_that_is_not_what_its_name_says(file, suffix):
    with pytest.raises(ValueError, match=f"data{suffix}: "):
        read_series(file(CLEAN, "data" + suffix))


@pytest.mark.parametrize("row", [500, 501, 2500])
def test_faults_beyond_the_first_chunk(file, monkeypatch, row):
    monkeypatch.setattr(table, "_CHUNK_CELLS", 1)
    text = io.StringIO()
    np.savetxt(text, np.random.default_rng(0).normal(size=(3000, 2)), "%.2f", ",")
    lines = ["a,b", *text.getvalue().splitlines()]
    for fault, message in [("1,2,3", "has more cells"), ("1,oops", ", column `b`")]:
        with pytest.raises(ValueError, match=f"row {row + 1} ?{message}"):
            read_vectors(file("\n".join([*lines[:row], fault, *lines[row:]])))
