"""Each command, DAG parse and Spark worker pays for what it imports."""

import subprocess
import sys

import pytest

WITHOUT_TORCH = ["cli", "profile_stage", "sample_stage", "passes.inspection", "publish_stage"]


@pytest.mark.parametrize(("modules", "expected"), [(WITHOUT_TORCH, []), (["generate_stage"], ["torch"])])
def test_slow_libraries_are_imported_only_where_they_are_used(modules, expected):
    imports = "".join(f"import synthouse.jobs.{module}; " for module in modules)
    code = f"{imports}import sys; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in ("torch", "sklearn", "scipy.stats") if name in imported] == expected


def test_the_python_api_lets_idle_threads_sleep():
    code = "import os, sys, synthouse; print(os.environ['OMP_WAIT_POLICY'], 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env={}) == "PASSIVE False\n"
