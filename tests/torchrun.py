"""Launching processes that talk over the loopback interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

needs_loopback = pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")


def torchrun(*arguments):
    launcher = sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"
    return subprocess.Popen(
        [*launcher, *map(str, arguments)],
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def two_nodes(*arguments):
    """Two launchers with a process each, as on two machines."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"
    return [torchrun(*meeting, f"--node-rank={node}", *arguments) for node in range(2)]


def outputs(*jobs):
    """What each job printed, and its errors. None outlives this call."""
    try:
        return [job.communicate(timeout=300) for job in jobs]
    finally:
        for job in jobs:
            job.terminate()
