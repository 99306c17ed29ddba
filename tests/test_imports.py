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
