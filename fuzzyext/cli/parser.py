"""The commands and their options. This imports nothing but the standard library."""

import argparse
import codecs
import re
from pathlib import Path
from typing import Any, NoReturn

import fuzzyext

MODEL = "model.fuzzyext"
SEPARATOR_NAMES = {"\t": "tab", " ": "space"}
_READ_ALIKE = "read as the model's own input was, unless options say otherwise"
_SERIES_PRESETS = {"fast": "trains nothing", "paper": "uses the published settings"}
_IMAGE_PRESETS = {"long": "trains longer", "paper": "uses the published settings"}
_EXAMPLES = {
    "fuzzyext": [
        "demo",
        "series readings.csv -k 4",
        "images photos -k auto",
        "vectors customers.xlsx -k 5",
        "recluster readings-clusters readings.csv -k 6",
        "predict readings-clusters/model.fuzzyext more-readings.csv",
    ],
    "series": [
        "series readings.csv -k 4",
        "series readings.csv --dry-run",
        "series readings.csv --id site --time timestamp --columns load temperature",
        "series meters.parquet --window 1D --na-values -9999 --scale series",
        "series meters.parquet --preset fast --describe tariff --known checked.csv",
        "series GunPoint_TRAIN.ts -k 2 --out gunpoint",
    ],
    "images": [
        "images photos -k 8",
        "images scans -k 10 --from-scratch --preset long --label folder",
    ],
    "vectors": [
        "vectors customers.xlsx --keep contract --describe churn",
        "vectors iris.csv -k 3 --label species",
        "vectors sentences.npy --embeddings",
    ],
    "recluster": [
        "recluster readings-clusters readings.csv -k 6",
        "recluster readings-clusters readings.csv --known readings-clusters/to_label.csv",
    ],
    "predict": ["predict readings-clusters/model.fuzzyext more-readings.csv --out february"],
    "demo": ["demo", "demo --out demo-results"],
    "info": ["info", "info --check"],
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fuzzyext",
        description="Find groups in time series, images or vectors, with fuzzy memberships.",
        **_with_examples("fuzzyext"),
    )
    parser.add_argument("--version", action="version", version=f"fuzzyext {fuzzyext.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str, usage: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            usage=f"fuzzyext {name} {usage}",
            prog=f"fuzzyext {name}",
            **_with_examples(name),
        )
        sub.set_defaults(module=module)
        return sub

    series = command("series", "fit", "cluster time series with FCACC", "FILE [options]")
    _add_input(series, "FILE", "a text table, xlsx, Parquet, npy, npz, .ts, .tsf or .arff")
    model = _add_fitting(series, _SERIES_PRESETS)
    model.add_argument(
        "--scale",
        choices=["dataset", "series", "none"],
        help="dataset (default) keeps differences in level and size; series compares shapes alone",
    )
    model.add_argument(
        "--aligned",
        nargs="?",
        const=True,
        type=_alignment,
        metavar="yes|no|clock|auto",
        help="whether position in time matters, as the hour of a peak does (default: auto)",
    )
    model.add_argument("--detrend", action="store_const", const=True, help="remove linear trends")
    _add_time_options(series)
    _add_table_options(series)

    images = command("images", "fit", "cluster images with DAFC", "FOLDER [options]")
    _add_input(images, "FOLDER", "a folder of images with its subfolders, or an npy or npz file")
    model = _add_fitting(images, _IMAGE_PRESETS)
    source = model.add_mutually_exclusive_group()
    source.add_argument(
        "--backbone",
        metavar="NAME",
        default="auto",
        help="a pretrained timm or torchvision model; auto (default) takes one for colour photos",
    )
    source.add_argument(
        "--from-scratch",
        dest="backbone",
        action="store_const",
        const=None,
        default="auto",
        help="learn from these images alone, even photos",
    )
    reading = images.add_argument_group("reading images")
    reading.add_argument(
        "--label", metavar="NAME", help="for scoring only: `folder`, or an array of an npz file"
    )
    reading.add_argument("--id", metavar="NAME", help="the array of an npz file that holds the ids")
    reading.add_argument("--array", metavar="NAME", help="the array of an npz file to cluster")

    vectors = command("vectors", "fit", "cluster rows of numbers with FCM", "FILE [options]")
    _add_input(vectors, "FILE", "a text table, xlsx, Parquet, npy, npz or .arff")
    model = _add_fitting(vectors, _IMAGE_PRESETS)
    model.add_argument(
        "--embeddings",
        action="store_true",
        help="the rows are a network's features: train DAFC on them, which --preset and steps tune",
    )
    model.add_argument(
        "--no-standardize",
        dest="standardize",
        action="store_false",
        help="keep the columns' own scales, as for pixels",
    )
    _add_gap_option(_add_table_options(vectors))

    recluster = command(
        "recluster", "recluster", "cluster again, with no training", "RESULTS INPUT [options]"
    )
    recluster.add_argument("model", type=_model, metavar="RESULTS", help="the folder of a run")
    _add_input(recluster, "INPUT", _READ_ALIKE)
    _add_steering(recluster, None)
    _add_running(recluster, "RESULTS-kN, or RESULTS-reclustered")
    _add_time_options(recluster)
    _add_gap_option(_add_table_options(recluster))

    predict = command(
        "predict", "predict", "assign new samples to a model's clusters", "MODEL INPUT [options]"
    )
    predict.add_argument(
        "model", type=_model, metavar="MODEL", help="a model file, or the folder of a run"
    )
    _add_input(predict, "INPUT", _READ_ALIKE)
    _add_running(predict, "INPUT-predicted")
    _add_time_options(predict)
    _add_gap_option(_add_table_options(predict))

    demo = command("demo", "demo", "cluster a real set of time series", "[options]")
    _add_running(demo, "write nothing")
    _add_training(demo.add_argument_group("model"), _SERIES_PRESETS)
    command("info", "info", "show versions, kernels and devices", "[--check]").add_argument(
        "--check",
        action="store_true",
        help="compare the kernels with their twins on this machine, and time them",
    )
    return parser


def _with_examples(name: str) -> dict[str, Any]:
    return {
        "epilog": "examples:\n" + "\n".join(f"  fuzzyext {line}" for line in _EXAMPLES[name]),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


def _add_input(parser: argparse.ArgumentParser, metavar: str, summary: str) -> None:
    parser.add_argument("input", type=Path, metavar=metavar, help=summary)
    parser.add_argument(
        "--dry-run", action="store_true", help="show how the input is read, and stop there"
    )


def _add_running(parser: argparse.ArgumentParser, default_out: str) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help=f"folder for the results (default: {default_out})")
    add("--overwrite", action="store_true", help="replace earlier results in that folder")
    add("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    add("-q", "--quiet", action="store_true", help="show no progress")


def _add_steering(parser: argparse.ArgumentParser, default_k: str | None) -> None:
    parser.add_argument(
        "-k",
        "--clusters",
        dest="n_clusters",
        type=_cluster_count,
        default=default_k,
        metavar="N",
        help=f"a number, a range such as 2-8, or auto (default: {default_k or 'as before'})",
    )
    parser.add_argument(
        "--known",
        nargs="+",
        action="extend",
        metavar="COLUMN|FILE",
        help="a few labels that steer and name the clusters: a column, or a file of ids and labels",
    )


def _add_fitting(parser: argparse.ArgumentParser, presets: dict[str, str]) -> Any:
    _add_steering(parser, "auto")
    _add_running(parser, "INPUT-clusters")
    model = parser.add_argument_group("model")
    _add_training(model, presets)
    model.add_argument("-m", type=_fuzziness, help="fuzziness, above 1 (default: auto)")
    model.add_argument(
        "--checkpoint", metavar="FILE", help="save progress here; the same command resumes from it"
    )
    return model


def _add_training(group: Any, presets: dict[str, str]) -> None:
    add = group.add_argument
    add("--seed", dest="random_state", type=_count, default=0, metavar="N", help="default: 0")
    add("--preset", choices=["default", *presets], help="; ".join(map(" ".join, presets.items())))
    add("--pretrain-steps", type=_count, metavar="N", help="steps before the first partition")
    add("--joint-steps", type=_count, metavar="N", help="steps after it")


def _add_time_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("series").add_argument
    add(
        "--layout",
        choices=["rows", "columns", "long"],
        help="one series per row, one per column, or one reading per row",
    )
    add("--time", **_MANY, help="the time column, or its parts, such as year month")
    add(
        "--time-format",
        nargs="+",
        metavar="FORMAT",
        help="of each time column: number, unix, hhmm, or a pattern such as %%d.%%m.%%Y",
    )
    add("--order", choices=["file", "time"], help="take the rows as they come, or sort them")
    add("--window", metavar="SPAN", help="cut recordings into samples: 1D, 1M, or so many steps")
    add("--step", metavar="SPAN", help="spacing of the time grid, such as 15min")
    add(
        "--start",
        choices=["shared", "daily", "own"],
        help="series begin at one time, at one time of day, or each at its first reading",
    )
    add("--repeats", choices=["mean", "sum", "first", "last"], help="for repeated timestamps")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="for dates such as 01/02/2024")
    add("--channel-axis", choices=["first", "last"], help="an array is [N, C, T], or [N, T, C]")


_MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}


def _add_table_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("tables (a COLUMN is a heading, or a position from 1)")
    add = group.add_argument
    add("--id", **_MANY, help="names the samples; several columns may do so together")
    add("--label", metavar="COLUMN", help="known classes, used for scoring only")
    add("--columns", **_MANY, help="use only these as data")
    add("--ignore", **_MANY, help="leave these out")
    add("--keep", **_MANY, help="these are data, whatever they look like; in vectors, text too")
    add("--describe", **_MANY, help="not data: break the clusters down by these, and list them")
    add(
        "--na-values",
        nargs="*",
        action="extend",
        metavar="VALUE",
        help="these mean missing, such as -9999",
    )
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--separator", type=_separator, metavar="MARK", help="between cells, such as ; or tab")
    add("--quotes", action=argparse.BooleanOptionalAction, help='whether " encloses a cell')
    add(
        "--header",
        nargs="+",
        type=_count,
        metavar="ROW",
        help="the row of column names, or 0 for none; or the channels' row and the series' row",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--array", metavar="NAME", help="the array of an npz file")
    add("--encoding", type=_encoding, metavar="NAME", help="of a text file (default: UTF-8)")
    return group


def _add_gap_option(group: Any) -> None:
    group.add_argument(
        "--fill-missing",
        action=argparse.BooleanOptionalAction,
        help="fill a gap in a vector with the column's median, instead of leaving the row out",
    )


def _model(text: str) -> Path:
    return Path(text, MODEL) if Path(text).is_dir() else Path(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


def _cluster_count(text: str) -> int | str | range:
    if text == "auto":
        return text
    match = re.fullmatch(r"([1-9]\d*)(?:-([1-9]\d*))?", text)
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise argparse.ArgumentTypeError(
            f"expected 1 or more, a range like 2-8, or auto, not {text!r}"
        )
    return range(int(match[1]), int(match[2]) + 1) if match[2] else int(text)


def _fuzziness(text: str) -> float | str:
    if text != "auto" and not (re.fullmatch(r"\d+\.?\d*", text) and float(text) > 1):
        raise argparse.ArgumentTypeError(f"expected a number above 1, or auto, not {text!r}")
    return text if text == "auto" else float(text)


def _alignment(text: str) -> bool | str:
    answers: dict[str, Any] = {
        "yes": True,
        "true": True,
        "no": False,
        "false": False,
        "clock": "clock",
        "auto": "auto",
    }
    if text.lower() not in answers:
        raise argparse.ArgumentTypeError(f"expected yes, no, clock or auto, not {text!r}")
    return answers[text.lower()]


def _separator(text: str) -> str:
    mark = {name: mark for mark, name in SEPARATOR_NAMES.items()}.get(text, text)
    if len(mark) != 1:
        raise argparse.ArgumentTypeError(f"expected one character, tab or space, not {text!r}")
    return mark


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown encoding {name!r}") from None
