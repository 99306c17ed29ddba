"""`make airflow`: runs a real Airflow on this machine until Ctrl-C, with the demo's DAG or a folder of your own.

`airflow standalone` would not do: its log servers listen on every interface, and its children outlive it.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import httpx
import psutil
import typer

from synthouse.jobs.cli.demo import set_up_demo
from synthouse.jobs.display import exit_on_error
from synthouse.pipeline.spark.java import require_java
from synthouse.synth.errors import SynthouseError

SERVICES = ["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"]
GRACE_SECONDS = 20


def main(
    checkout: Annotated[Path, typer.Option(help="The folder that has dags/.")] = Path(),
    port: int = 8080,
    dags: Annotated[
        Path | None, typer.Option(help="A DAG folder to run instead of the demo's.", exists=True, file_okay=False)
    ] = None,
) -> None:
    checkout, address = checkout.resolve(), f"http://127.0.0.1:{port}"
    home = checkout / ".synthouse" / "airflow"
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, lambda *_: sys.exit(0))
    with exit_on_error():
        require_java(home)
        if dags is None:
            set_up_demo(checkout / "synthouse-demo")
        os.environ.update(_settings(home, (dags or checkout / "dags").resolve(), port))
        try:
            print("Starting Airflow, which takes a minute.", flush=True)
            if _start(["db", "migrate"], home).wait():
                raise SynthouseError(f"Airflow's database could not be set up. See {home / 'db.log'}.")
            services = {command[0]: _start(command, home) for command in SERVICES}
            while not _is_healthy(address):
                _watch(services, home)
            print(f"Airflow is at {address}. The password of admin is in {home / 'passwords.json'}.", flush=True)
            print(f"Trigger {'a DAG' if dags else 'synthouse_flights'} to run it. Ctrl-C stops everything.", flush=True)
            while True:
                _watch(services, home)
        finally:
            _stop_children()


def _settings(home: Path, dags: Path, port: int) -> dict[str, str]:
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[*]"}),
    }


def _start(command: list[str], home: Path) -> subprocess.Popen[bytes]:
    with (home / f"{command[0]}.log").open("ab") as log:
        # In a session of its own, so that Ctrl-C reaches it through this script alone.
        return subprocess.Popen(["airflow", *command], stdout=log, stderr=log, start_new_session=True)


def _is_healthy(address: str) -> bool:
    with suppress(httpx.HTTPError, ValueError, KeyError):
        health = httpx.get(f"{address}/api/v2/monitor/health", trust_env=False).json()
        return all(health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor"))
    return False


def _watch(services: dict[str, subprocess.Popen[bytes]], home: Path) -> None:
    time.sleep(1)
    for name, process in services.items():
        if process.poll() is not None:
            raise SynthouseError(f"Airflow's {name} has ended. See {home / f'{name}.log'}.")


def _stop_children() -> None:
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.SIG_IGN)
    children = psutil.Process().children(recursive=True)
    for ending in signal.SIGTERM, signal.SIGKILL:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.send_signal(ending)
        children = psutil.wait_procs(children, GRACE_SECONDS)[1]


if __name__ == "__main__":
    typer.run(main)
