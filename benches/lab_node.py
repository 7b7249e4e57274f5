"""A lab node with nodehound under its shipped unit, for the benchmarks that need a real one."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import PROJECT, metric, proc_value

LAB = PROJECT / "tests/lab/node-lab"
PATIENCE_SECONDS = 180


class Node:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.share = directory / "node/share"

    def sh(self, script: str) -> str:
        return subprocess.check_output([LAB, "exec", self.directory, "bash", "-euc", script], text=True)

    def proc(self, pattern: str) -> str:
        return self.sh(f"cat /proc/$(systemctl show -P MainPID nodehound)/{pattern}")

    def memory(self, name: str) -> float:
        return proc_value(self.proc("status"), name) / 1024

    def cpu(self) -> float:
        """Its time and its children's. Unlike the threads' own figures, these include the looks that have ended."""
        return sum(map(int, self.proc("stat").split()[13:17])) / os.sysconf("SC_CLK_TCK")

    def metrics(self) -> str:
        return self.sh("curl -sSf 127.0.0.1:20258/metrics")

    def lines_read(self) -> float:
        return metric(self.metrics(), "nodehound_source_lines_read_total", "journal")


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"waited in vain for {what}")
        time.sleep(1)


def start_pods(node: Node, count: int) -> None:
    container = {"name": "main", "image": "localhost/busybox:lab"}
    spec = {"nodeName": "worker128", "automountServiceAccountToken": False, "containers": [container]}
    pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"idle-{n}"}, "spec": spec} for n in range(count)]
    (node.share / "pods.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    node.sh("kubectl create -f /share/pods.json; kubectl wait --for=condition=Ready pod --all --timeout=10m")


def install(node: Node, nodehound: Path) -> None:
    shutil.copy(nodehound, node.share / "nodehound")
    shutil.copy(PROJECT / "systemd/nodehound.service", node.share)
    node.sh("cp /share/nodehound /usr/bin; cp /share/nodehound.service /etc/systemd/system; systemctl start nodehound")
    wait_until("its node conditions", lambda: "CniProblem" in node.sh("kubectl get node worker128 -o json"))


@contextmanager
def booted(*options: str) -> Iterator[Node]:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        node = Node(Path(scratch, "lab"))
        try:
            subprocess.run([LAB, "up", node.directory, *options], check=True, stdout=subprocess.DEVNULL)
            yield node
        finally:
            subprocess.run([LAB, "down", node.directory], check=False)
