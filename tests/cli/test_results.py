"""A folder holds the whole of one run, and the user's own files are never touched."""

import errno
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from fuzzyext import FuzzyCMeans, load
from fuzzyext.cli.results import Results

FOLDER = Path("shops-clusters")
AGAIN = "vectors shops.csv -k 3 --overwrite"


def contents(folder=FOLDER):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def earlier(fuzzyext, shops, no_pictures):
    """The files of a run that left a row out, with a file of the user's among them."""
    Path("titled.csv").write_text("Our shops\n" + Path("shops.csv").read_text())
    assert "Left out row 1" in fuzzyext(f"vectors titled.csv -k 2 --out {FOLDER} --quiet").err
    (FOLDER / "notes.txt").write_text("mine")
    return contents()


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_new_run_replaces_all_of_the_old(fuzzyext, earlier):
    fuzzyext(AGAIN)
    assert set(os.listdir(FOLDER)) == set(earlier) - {"skipped.csv"}
    assert contents()["notes.txt"] == b"mine" and load(FOLDER / "model.fuzzyext").n_clusters_ == 3


@pytest.mark.parametrize(
    ("owner", "method", "name"),
    [
        (FuzzyCMeans, "save", "model.fuzzyext"),
        (pd.DataFrame, "to_csv", "memberships.csv"),
        (Path, "write_text", "report.html"),
    ],
)
def test_a_full_disk_changes_nothing(fuzzyext, earlier, monkeypatch, owner, method, name):
    monkeypatch.setattr(owner, method, full_disk)
    assert f"{FOLDER / name}: No space" in fuzzyext(AGAIN, 1).err
    assert contents() == earlier
    fuzzyext("vectors shops.csv -k 2 --out new", 1)
    assert not Path("new").exists()


def test_an_interrupted_report_keeps_both_models(fuzzyext, earlier, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("fuzzyext.report.render", interrupt)
    assert "unfinished-" in fuzzyext(AGAIN, 130).err
    assert earlier.items() <= contents().items()
    assert load(next(FOLDER.glob("unfinished-*/model.fuzzyext"))).n_clusters_ == 3


@pytest.mark.parametrize("n_moves", range(6))
def test_a_fault_or_a_kill_while_the_files_move(tmp_path, monkeypatch, n_moves):
    folder, killed, replace, moves = tmp_path / "out", tmp_path / "killed", os.replace, []
    old = dict.fromkeys(["memberships.csv", "skipped.csv", "report.html"], b"old")
    new = dict.fromkeys(["memberships.csv", "report.html"], b"new")

    def write(files):
        results = Results(folder, overwrite=True)
        with results.writing():
            for name, content in files.items():
                with results.file(name) as path:
                    path.write_bytes(content)

    def failing(source, target):
        moves.append(source)
        if len(moves) == n_moves + 1:
            shutil.copytree(folder, killed)  # the folder as a kill would leave it
            full_disk()
        replace(source, target)

    write(old)
    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(OSError):
        write(new)
    assert contents(folder) == old
    assert len({content for name, content in contents(killed).items() if "/" not in name}) <= 1
    Results(killed, overwrite=True)
    assert contents(killed) in (old, new) and len(os.listdir(killed)) == len(contents(killed))


@pytest.mark.parametrize(
    "saved", ["shop,label,cluster\ns1,big,0\n", "shop;label;cluster\ns1;é;0\n"]
)
def test_labels_that_were_filled_in_are_never_replaced(fuzzyext, earlier, saved):
    fuzzyext(AGAIN)
    assert contents()["to_label.csv"] != earlier["to_label.csv"]
    (FOLDER / "to_label.csv").write_text(saved, "cp1252")
    assert "stays as it is" in fuzzyext(AGAIN).out
    assert contents()["to_label.csv"] == saved.encode("cp1252")


def test_predictions_stay_out_of_a_fits_folder(fuzzyext, earlier):
    line = f"predict {FOLDER}/model.fuzzyext shops.csv --overwrite"
    assert "choose another --out" in fuzzyext(f"{line} --out {FOLDER}", 1).err
    assert contents() == earlier
    fuzzyext(line)
    fuzzyext(line)


def test_results_never_replace_their_input(fuzzyext, earlier):
    line = f"vectors {FOLDER}/memberships.csv --out {FOLDER} --overwrite"
    assert "would replace" in fuzzyext(line, 1).err and contents() == earlier
