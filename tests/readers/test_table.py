"""However a table was saved, it reads the same or stops with the cause."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from fuzzyext.readers import read_series, read_vectors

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
    assert samples.data.tolist() == VALUES
    assert all(name.startswith("row ") for name, _ in samples.skipped)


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


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy", ".npz", ".ts", ".gz"])
def test_a_file_that_is_not_what_its_name_says(file, suffix):
    with pytest.raises(ValueError, match=f"data{suffix}: "):
        read_series(file(CLEAN, "data" + suffix))


@pytest.mark.parametrize("row", [500, 2500])
def test_faults_beyond_the_first_rows(file, row):
    text = io.StringIO()
    np.savetxt(text, np.random.default_rng(0).normal(size=(3000, 2)), "%.2f", ",")
    lines = ["a,b", *text.getvalue().splitlines()]
    for fault, message in [("1,2,3", "has more cells"), ("1,oops", ", column `b`")]:
        with pytest.raises(ValueError, match=f"row {row + 1} ?{message}"):
            read_vectors(file("\n".join([*lines[:row], fault, *lines[row:]])))


@pytest.mark.parametrize("decimal", [None, "."])
def test_one_decimal_mark_for_the_file(file, decimal):
    with pytest.raises(ValueError, match="row 4, column `x`: '1,5'"):
        read_vectors(file("n\tx\ty\na\t1.234\t0.5\nb\t2.345\t0.7\nc\t1,5\t0.9\n"), decimal=decimal)


@pytest.mark.parametrize("cell", ["1,5", "1.5"])
def test_a_decimal_mark_that_comes_late(file, cell):
    rows = "".join(f"a;{i % 97};{i % 89}\n" for i in range(2500))
    assert read_vectors(file(f"n;x;y\n{rows}b;{cell};2\n")).data[-1, 0] == 1.5


def test_numbers_in_a_workbook_have_no_mark(tmp_path):
    pd.DataFrame({"x": [1.234, "2,5"], "y": [0.125, 7.5]}).to_excel(
        tmp_path / "a.xlsx", index=False
    )
    assert read_vectors(tmp_path / "a.xlsx").data.tolist() == [[1.234, 0.125], [2.5, 7.5]]


def test_any_option_overrides_a_stored_one(file):
    settings = read_vectors(
        file(CLEAN, encoding="cp1252"), encoding="cp1252", na_values=4.5, fill_missing=True
    ).settings
    later = read_vectors(
        file(CLEAN), like=settings, encoding="utf-8", na_values=[], fill_missing=False
    )
    assert later.ids == IDS and later.data.tolist() == VALUES


@pytest.mark.parametrize("separator", [",", ", ", " "])
def test_ids_that_look_like_numbers_stay_as_written(tmp_path, separator):
    rows = [["id", "a", "b"], ["007", "1.5", "2.5"], ["07", "3.5", "1.5"], ["1.50", "0.5", "7.5"]]
    (tmp_path / "a.txt").write_text("\n".join(map(separator.join, rows)))
    assert list(read_vectors(tmp_path / "a.txt", id="id").ids) == ["007", "07", "1.50"]
