"""Times each op beside its eager and compiled twin, on the GPU if there is one.

    python -m benchmarks.kernels                 # every family in benchmarks/cases
    python -m benchmarks.kernels --family fcm    # the rows of the other families are kept

Writes kernels_<device>.csv, with a Markdown table and a chart made from it. A first run spends
minutes in torch.compile, whose cache serves the later ones.
"""

import argparse
import datetime
import importlib
import time
from pathlib import Path

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

import fuzzyext
from benchmarks import kernel_report, timing
from fuzzyext.backend import default_device, twins_in_use

HERE = Path(__file__).parent
FAMILIES = sorted(path.stem for path in (HERE / "cases").glob("[!_]*.py"))


def run_family(family: str, device: torch.device, compile_twins: bool) -> pd.DataFrame:
    rows = []
    for case in importlib.import_module(f"benchmarks.cases.{family}").cases(device):
        threadpool_limits(torch.get_num_threads())  # for the libraries that a case has loaded
        if not compile_twins:
            case.baselines.pop("compiled", None)
        measured = timing.measure(case, device)
        times = ", ".join(f"{row['implementation']} {row['median_ms']:.3g} ms" for row in measured)
        print(f"{case.op}, {case.size}, {measured[0]['mode']}: {times}", flush=True)
        rows += measured
    return pd.DataFrame(rows).assign(
        family=family,
        hardware=timing.hardware(device),
        fuzzyext=fuzzyext.__version__,
        torch=torch.__version__,
        date=datetime.date.today().isoformat(),
    )


def save(rows: pd.DataFrame, path: Path) -> None:
    """Replace one family's rows, and any from other hardware."""
    if path.exists():
        old = pd.read_csv(path)
        kept = old[~old.family.isin(rows.family) & old.hardware.isin(rows.hardware)]
        rows = pd.concat([kept, rows]).sort_values("family", kind="stable")
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.to_csv(path, index=False, float_format="%.4g")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--family",
        nargs="*",
        choices=FAMILIES,
        default=FAMILIES,
        help="with no name, only the table and the chart are made again",
    )
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--no-compile", action="store_true", help="leave out the compiled twins")
    parser.add_argument(
        "--cpu-time", action="store_true", help="take the CPU time of one thread, on a busy machine"
    )
    parser.add_argument("--out", type=Path, default=HERE / "results", help="folder for the results")
    options = parser.parse_args()
    if twins_in_use():
        parser.error("the kernels are not built, or FUZZYEXT_TWINS is set")
    if options.cpu_time:
        timing.clock = time.process_time
        torch.set_num_threads(1)

    path = options.out / f"kernels_{options.device.type}.csv"
    # Each size is compiled on its own, and a data-dependent shape does not break the graph.
    with torch._dynamo.config.patch(recompile_limit=256, capture_dynamic_output_shape_ops=True):
        for family in options.family:
            save(run_family(family, options.device, not options.no_compile), path)
    results = pd.read_csv(path)
    table = kernel_report.markdown(results)
    path.with_suffix(".md").write_text(table, encoding="utf-8")
    kernel_report.chart(results).savefig(path.with_suffix(".png"), dpi=110)
    print(f"\n{table}\nSaved {path}, with its table and chart.")


if __name__ == "__main__":
    main()
