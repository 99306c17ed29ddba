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


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, "PASSIVE 5000"), ({"GOMP_SPINCOUNT": "0"}, "PASSIVE 0"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE None")],
)
def test_idle_threads_spin_briefly_unless_the_user_chose_otherwise(given, expected):
    settings = "*map(os.environ.get, ['OMP_WAIT_POLICY', 'GOMP_SPINCOUNT'])"
    code = f"import os, sys, synthouse; print({settings}, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env=given) == f"{expected} False\n"
