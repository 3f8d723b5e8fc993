"""Names, titles, units, totals and notes are told from samples, and samples from them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fuzzyext.readers import read_series, read_vectors
from tests.readers.advice import follow_advice

NAMES = ["alder", "birch", "cedar", "damson", "elm", "fir"]
VALUES = np.random.default_rng(3).normal(50, 9, (6, 4)).round(2)


def body(values=VALUES, separator=","):
    rows = zip(NAMES, values.tolist(), strict=True)
    return "".join(separator.join(map(str, [name, *row])) + "\n" for name, row in rows)


def assert_whole(samples, values=VALUES):
    assert samples.ids == NAMES
    assert_array_equal(samples.data.reshape(6, -1), values)


@pytest.mark.parametrize("corner", ["gene", "Baum", "", "time"])
@pytest.mark.parametrize(
    "steps",
    ["0,2,6,24", "1990,2000,2005,2006", "51,52,1,2", "22,23,0,1", "0,0,4,8", "t1,t7,t3,t4"]
    + ["v1,v2,v7,v3", "22:00,23:00,00:00,01:00", "Nov,Dec,Jan,Feb", "w51,w52,w1,w2"],
)
def test_headings_stay_in_the_files_order(file, corner, steps):
    samples = read_series(file(f"{corner},{steps}\n{body()}"))
    assert_whole(samples)
    assert len(samples.steps) == 4


@pytest.mark.parametrize("steps", ["2004,2003,2002,2001", "t10,t11,t8,t9"])
def test_real_times_order_the_steps(file, steps):
    order = [3, 2, 1, 0] if steps[0] == "2" else [2, 3, 0, 1]
    assert_whole(read_series(file(f"tree,{steps}\n{body()}")), VALUES[:, order])


@pytest.mark.parametrize(
    ("steps", "values"),
    [
        ("0,0.5,1,4", VALUES),
        ("0,2,6,24", VALUES.astype(int)),
        ("7,3,9,4", VALUES),
        ("51,52,1,2", VALUES.astype(int)),
    ],
)
def test_numbers_that_may_be_headings_ask(file, steps, values):
    assert_whole(follow_advice(read_series, file(f"Baum,{steps}\n{body(values)}")), values)


@pytest.mark.parametrize("first", [np.sort(VALUES[0]), np.zeros(4)])
def test_a_first_sample_is_no_header(file, first):
    values = np.vstack([first, VALUES[1:]])
    assert_whole(read_series(file(body(values))), values)


@pytest.mark.parametrize("name", ["TIME", "hours", "Time (min)", "Stunde"])
def test_a_row_of_times(file, name):
    path = file(f"gene,a1,a2,a3,a4\n{name},0,10,20,40\n{body()}")
    samples = follow_advice(read_series, path) if name == "Stunde" else read_series(path)
    assert_whole(samples)
    assert list(samples.steps) == ["0", "10", "20", "40"] and samples.shared_clock


def test_a_sample_called_time(file):
    assert len(read_series(file(f"word,a1,a2,a3,a4\ntime,0.5,-1.25,2.5,0.75\n{body()}"))) == 7


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("steps", [["0h", "2h", "4h", "6h"], ["0", "2", "4", "6"]])
def test_row_names_as_r_writes_them(file, separator, steps):
    header = separator.join(f'"{step}"' for step in steps)
    assert_whole(read_series(file(f"{header}\n{body(separator=separator)}")))


def test_a_short_row_is_no_such_header(file):
    assert len(read_series(file(f"ash,1.5,0.5,2.5\n{body()}"))) == 7
    with pytest.raises(ValueError, match="row 2 has more cells"):
        read_vectors(file("name,x\na,1,5\nb,2,5\n"))


def test_a_header_that_numpy_wrote(tmp_path):
    np.savetxt(tmp_path / "a.out", VALUES, header="a b c d")
    samples = read_vectors(tmp_path / "a.out")
    assert samples.columns == list("abcd") and np.allclose(samples.data, VALUES)


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("!title,Toy\n\n!kind,a,b,c,d\n!count,1,1,1,1\n!begin\n", "!end\n"),
        ("Station,Kew\n\n", "\nNA,not measured\nLimit,0.5\n"),
        ("", "\nLegend\n1,low\n2,middle\n3,high\n4,top\n5,off\n"),
        ("", "\nSource: Smith, Jones, Lee, Park, Roy, Wu\n"),
    ],
)
def test_text_around_the_table_is_listed(file, above, below):
    samples = read_series(file(f"{above}tree,t1,t2,t3,t4\n{body()}{below}"))
    assert_whole(samples)
    assert len(samples.skipped) == len(list(filter(None, (above + below).split("\n"))))


@pytest.mark.parametrize(
    "units", [",m,m,kg,%", "unit,metres,metres,kilos,share", "text,cm,cm,kg,(s)"]
)
def test_units_are_listed(file, units):
    samples = read_vectors(file(f"name,a,b,c,d\n{units}\n{body()}"))
    assert_whole(samples)
    assert samples.skipped[0][0] == "row 2"


@pytest.mark.parametrize("row", ["offline,offline,offline,offline", "off,error,none,lost"])
@pytest.mark.parametrize("place", ["{row}{body}", "{body}{row}"])
def test_a_sample_of_text_is_named(file, row, place):
    text = "name,a,b,c,d\n" + place.format(row=f"ash,{row}\n", body=body())
    with pytest.raises(ValueError, match=r"row [28], column `a`: 'off"):
        read_vectors(file(text))


def line(name, values):
    return ",".join(map(str, [name, *values.round(2)])) + "\n"


@pytest.mark.parametrize(
    "rows",
    [
        "{body}" + line("Total", VALUES.sum(0)),
        "{body}" + line("All trees", VALUES.sum(0)) + line("Average", VALUES.mean(0)),
        "{body}" + line("", VALUES.sum(0)),
        "{body}" + line("Итого", VALUES.sum(0)),
        line("Total", VALUES.sum(0)) + "{body}",
    ],
)
def test_totals_are_listed(file, rows):
    samples = read_vectors(file("name,a,b,c,d\n" + rows.format(body=body())))
    assert_whole(samples)
    assert len(samples.skipped) == rows.count("\n")


@pytest.mark.parametrize("name", ["Total", "average", "Mean Machine"])
def test_a_word_alone_is_no_total(file, name):
    samples = read_vectors(file(f"name,a,b,c,d\n{body()}{name},9.5,1.3,2.5,60\n"))
    assert samples.ids[-1] == name and not samples.skipped


PRICES = np.random.default_rng(0).normal(50, 9, (5, 6)).round(1)
LEVELS = {
    "quantity first": (
        "Price,Close,Close,Close,Volume,Volume,Volume\nTicker,A,B,C,A,B,C\nDate\n",
        0,
    ),
    "ticker first": ("Ticker,A,A,B,B,C,C\nPrice,Close,Volume,Close,Volume,Close,Volume\nDate\n", 1),
    "merged cells": (",Close,,,Volume,,\nday,A,B,C,A,B,C\n", 0),
    "no hint": (",A,A,B,B,C,C\n,Close,Volume,Close,Volume,Close,Volume\n", 1),
}


@pytest.mark.parametrize("form", LEVELS)
def test_two_rows_of_names(file, form):
    header, by_ticker = LEVELS[form]
    path = file(header + "".join(line(f"2024-03-1{t}", row) for t, row in enumerate(PRICES)))
    asks = form == "no hint"
    samples = follow_advice(read_series, path) if asks else read_series(path)
    assert (samples.ids, samples.columns) == (list("ABC"), ["Close", "Volume"])
    expected = PRICES.T.reshape(3, 2, 5) if by_ticker else PRICES.T.reshape(2, 3, 5).swapaxes(0, 1)
    assert_array_equal(samples.data, expected)
    assert_array_equal(read_series(path, like=samples.settings).data, expected)


def test_channels_above_steps(file):
    samples = read_series(file(f",heat,,load,\nyear,2020,2021,2020,2021\n{body()}"))
    assert_array_equal(samples.data, VALUES.reshape(6, 2, 2))


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("before", [0, 2500])
def test_stray_quotes_lose_no_rows(file, separator, before):
    words = [f"w{i}" for i in range(before)] + ["sun", '"', "moon", "rain", '"', "snow"]
    values = np.random.default_rng(1).normal(size=(len(words), 3)).round(2)
    path = file("".join(map(line, words, values)).replace(",", separator))
    samples = follow_advice(read_vectors, path) if before else read_vectors(path)
    assert_array_equal(samples.data, values)


def test_a_cell_may_hold_several_lines(file):
    samples = read_vectors(file('name,x,y,remark\na,1.5,2,"one,\ntwo, three"\nb,2.5,7,fine\n'))
    assert samples.data.tolist() == [[1.5, 2], [2.5, 7]]
