"""The stages on a standalone Spark cluster on this machine, with one worker of one core and then with two."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import typer

from benchmarks import harness, scale

DEPLOY = "org.apache.spark.deploy"
STAGES = "profile", "sample", "generate", "audit"


@contextmanager
def daemon(arguments: list[str], log: Path) -> Iterator[None]:
    variables = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with log.open("w") as file:
        process = psutil.Popen(arguments, stdout=file, stderr=subprocess.STDOUT, env=os.environ | variables)
    try:
        yield
    finally:
        for each in *process.children(recursive=True), process:
            each.kill()


@contextmanager
def cluster(workers: int, folder: Path) -> Iterator[str]:
    """Yield the master's address. Each worker, with its executor and its Python, is pinned to a core of its own."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    own, master = ["--host", "127.0.0.1", "--webui-port", "0"], f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:
        command = ["spark-class", f"{DEPLOY}.master.Master", *own, "--port", str(port)]
        stack.enter_context(daemon(command, folder / "master.log"))
        for core in range(workers):
            size = ["--cores", "1", "--memory", "2g", "--work-dir", str(folder / f"worker-{core}")]
            command = ["taskset", "--cpu-list", str(core), "spark-class", f"{DEPLOY}.worker.Worker", *own, *size]
            stack.enter_context(daemon([*command, master], folder / f"worker-{core}.log"))
        deadline = time.monotonic() + 120
        while (folder / "master.log").read_text().count("Registering worker") < workers:
            assert time.monotonic() < deadline, f"The cluster did not start; see {folder}."
            time.sleep(0.5)
        yield master


def main(data: Path, factor: int = 10, rows: int = 6_000_000) -> None:
    """TPC-H's lineitem is written to DATA unless it is there. Its rows are taken as independent of each other."""
    source, results = scale.lineitem(data, factor), []
    for workers in 1, 2:
        folder = harness.fresh_folder(f"cluster/{workers}")
        with cluster(workers, folder) as master:
            spark = {"master": master, "conf": {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}}
            keys = {"privacy": {"subject": False}, "rows": rows, **scale.SHORT}
            harness.run(harness.write_config(folder, source, spark, **keys))
        results.append(harness.stage_seconds(folder / "synthetic"))
    harness.print_header("Stage", "One worker, s", "Two workers, s", "Times as fast")
    for stage in STAGES:
        one, two = (each[stage] for each in results)
        harness.print_row(stage, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


if __name__ == "__main__":
    typer.run(main)
