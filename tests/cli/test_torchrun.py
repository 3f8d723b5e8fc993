"""Sharded prediction on two gloo processes that talk over loopback."""

import os
import socket
import subprocess
import sys

import pandas as pd

# One launch serves every case, since starting torch three times is most of the cost.
SCRIPT = """
import sys
import torch.distributed
from fuzzyext.cli import main
torch.distributed.init_process_group("gloo")
sys.exit(max(main(line.split()) for line in sys.argv[1:]))
"""


def test_two_ranks_write_what_one_does(fuzzyext, shops, bars, no_pictures, pytestconfig):
    fuzzyext("vectors shops.csv -k 2 --label kind")
    fuzzyext("images bars -k 2 --pretrain-steps 2 --joint-steps 0")
    shops[:1].to_csv("one.csv", index=False)  # rank 0 gets no row
    cases = {"shops.csv": "shops", "one.csv": "shops", "bars": "bars"}
    lines = [f"predict {model}-clusters/model.fuzzyext {name}" for name, model in cases.items()]

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    done = subprocess.run(
        [
            *torchrun,
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
            sys.executable,
            "-c",
            SCRIPT,
        ]
        + [f"{line} --out sharded{i}" for i, line in enumerate(lines)],
        env=os.environ
        | {
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "PYTHONPATH": str(pytestconfig.rootpath),
        },
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 3 and "NMI 1.000" in done.stdout

    for i, line in enumerate(lines):
        fuzzyext(f"{line} --out alone{i}")
        tables = [pd.read_csv(f"{name}{i}/memberships.csv") for name in ("sharded", "alone")]
        pd.testing.assert_frame_equal(*tables, atol=1e-5)
    assert pd.read_csv("sharded2/skipped.csv")["file"].tolist() == ["upright/broken.png"]
