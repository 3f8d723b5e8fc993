"""A mistake gives one line, before any training, and costs no earlier results."""

from pathlib import Path

import pytest

from fuzzyext import FuzzyCMeans


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("vectors absent.csv", 1, "absent.csv: no such file"),
        ("vectors .", 1, "is a folder"),
        ("vectors shops.csv --label sort", 1, "no column `sort`"),
        ("vectors shops.csv -k 99", 1, "n_samples=41"),
        ("vectors shops.csv -k 0", 2, "-k"),
        ("vectors shops.csv -m 1", 2, "above 1"),
        ("vectors shops.csv --device tpu", 1, "'tpu'"),
        ("vectors shops.csv --encoding klingon", 2, "klingon"),
        ("vectors shops.csv --window 1D", 2, "--window"),
        ("vectors shops.csv --out shops.csv/results", 1, "cannot write"),
        ("vectors shops.csv -k 2 --checkpoint absent/file", 1, "checkpoint"),
        ("vectors shops.csv --describe sort", 1, "no column `sort`"),
        ("vectors shops.csv --known sort", 1, "no column `sort`"),
        ("vectors shops.csv --known absent.csv", 1, "absent.csv: no such file"),
        ("vectors shops.csv -k 1 --known kind", 1, "2 known labels"),
        ("vectors shops.csv --keep kind --describe kind", 1, "not data"),
        ("vectors shops.csv --joint-steps 0", 1, "--embeddings"),
        ("recluster . shops.csv --out new", 1, "model.fuzzyext: No such file"),
        ("predict shops.csv shops.csv --dry-run", 1, "not a fuzzyext"),
        ("series shops.csv --window soon", 1, "--window"),
        ("images .", 1, "no image files"),
        ("predict shops.csv shops.csv", 1, "not a fuzzyext"),
        ("predict absent.fuzzyext shops.csv", 1, "absent.fuzzyext: No such file"),
    ],
)
def test_one_clear_line(fuzzyext, shops, line, status, cause):
    printed = fuzzyext(f"{line} --quiet", status)
    assert printed.out == "" and printed.err.count("\n") == 1 and cause in printed.err
    assert [path.name for path in Path().iterdir()] == ["shops.csv"]


def test_earlier_results_are_kept_unless_told(fuzzyext, shops, monkeypatch, no_pictures):
    fuzzyext("vectors shops.csv -k 2")
    path = Path("shops-clusters/memberships.csv")
    earlier = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(FuzzyCMeans, "fit", lambda *_, **__: pytest.fail("it trained"))
        assert "--overwrite" in fuzzyext("vectors shops.csv -k 3", 1).err
    fuzzyext("vectors shops.csv -k 99 --overwrite", 1)
    assert path.read_bytes() == earlier
    fuzzyext("vectors shops.csv -k 3 --overwrite")
    assert b"membership_2" in path.read_bytes()


def test_results_that_appear_during_the_fit_are_kept(fuzzyext, shops, monkeypatch, no_pictures):
    fit, theirs = FuzzyCMeans.fit, Path("shops-clusters/memberships.csv")

    def fit_while_another_run_ends(model, X, known):
        theirs.parent.mkdir()
        theirs.write_text("theirs")
        return fit(model, X)

    monkeypatch.setattr(FuzzyCMeans, "fit", fit_while_another_run_ends)
    assert "shops-clusters-2" in fuzzyext("vectors shops.csv -k 2").out
    assert theirs.read_text() == "theirs"


def test_interrupt(fuzzyext, shops, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(FuzzyCMeans, "fit", interrupt)
    assert fuzzyext("vectors shops.csv -q", 130).err == "fuzzyext: interrupted\n"


def test_a_missing_extra_names_its_install_command(fuzzyext, monkeypatch):
    def absent(name):
        raise ModuleNotFoundError(name="aeon")

    monkeypatch.setattr("fuzzyext.extras.import_module", absent)
    assert 'pip install ".[series]"' in fuzzyext("demo", 1).err
