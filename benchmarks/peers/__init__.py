"""Other makers' programs. They live in an environment of their own, built on first use."""

import json
import os
import subprocess
import venv
from pathlib import Path
from typing import Any

from benchmarks.harness import OUT

HERE = Path(__file__).parent
ENVIRONMENT = OUT / "peers"
PEERS = ("TabularARGN", "ctgan")


def program(name: str) -> Path:
    if not (ENVIRONMENT / "ready").exists():
        venv.create(ENVIRONMENT, with_pip=True)
        pip = [ENVIRONMENT / "bin/pip", "--quiet"]
        subprocess.run([*pip, "install", "--requirement", HERE / "requirements.txt"], check=True)
        # Its pin of psutil clashes with mostlyai-engine's.
        subprocess.run([*pip, "install", "--no-deps", "dython==0.7.12"], check=True)
        # Tables need neither, and beside a CPU build of torch they fail on import.
        subprocess.run([*pip, "uninstall", "--yes", "torchvision", "torchaudio"], check=True)
        (ENVIRONMENT / "ready").touch()
    return ENVIRONMENT / "bin" / name


def synthesize(peer: str, source: Path, target: Path, rows: int, minutes: float) -> dict[str, Any]:
    """The seconds to `fit` and to `generate` into Parquet, and whether training was `capped` at `minutes`."""
    return _call("synthesize.py", peer, source, target, rows, minutes)


def synthesize_related(real: Path, target: Path) -> float:
    """The seconds that SDV takes to fit the planes and flights of a folder, and to write as many."""
    return _call("related.py", "synthesize", real, target)["seconds"]


def synthesize_sequences(folder: Path, target: Path, minutes: float) -> float:
    """The seconds that TabularARGN takes to fit the tables of a folder's config, and to write as many subjects."""
    return _call("sequences.py", folder, target, minutes)["seconds"]


def related_quality(real: Path, synthetic: Path) -> dict[str, float]:
    return _call("related.py", "score", real, synthetic)


def quality_score(real: Path, synthetic: Path) -> dict[str, float]:
    return _call("quality_score.py", real, synthetic)


def measures(real: Path, synthetic: Path) -> dict[str, Any]:
    """What SDMetrics and dython make of each column and pair."""
    return _call("measures.py", real, synthetic)


def _call(script: str, *arguments: object) -> dict[str, Any]:
    command = [program("python"), HERE / script, *map(str, arguments)]
    # Importing synthouse sets these, and a peer is to run with its own defaults.
    environment = {name: os.environ[name] for name in os.environ.keys() - {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}}
    with (OUT / "peers.log").open("a") as log:
        printed = subprocess.check_output(command, stderr=log, text=True, env=environment)
    return json.loads(printed.splitlines()[-1])
