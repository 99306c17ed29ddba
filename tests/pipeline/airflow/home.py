"""A real Airflow without a scheduler, in processes of its own."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import yaml

DAGS = Path(__file__).parents[3] / "dags"
PRELUDE = """
import datetime, json, sys
from airflow.dag_processing.dagbag import BundleDagBag
from airflow.configuration import conf
folder = conf.get("core", "dags_folder")
dags = BundleDagBag(folder, bundle_path=folder, bundle_name="dags-folder").dags

def outcome(run, dated=True):
    assert (run.logical_date is not None) == dated
    return [run.state, {task.task_id: task.state for task in run.get_task_instances()}]
"""


class Airflow:
    def __init__(self, home):
        self.home = home
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        }

    @staticmethod
    def with_configs(home, configs):
        shutil.copytree(DAGS, home / "dags")
        for name, config in configs.items():
            (home / f"dags/configs/{name}.yaml").write_text(yaml.safe_dump(config))
        airflow = Airflow(home)
        airflow.call("airflow", "db", "migrate")
        airflow.call("airflow", "dags", "reserialize")
        return airflow

    def call(self, *command):
        result = subprocess.run(command, env=self.environment, cwd=self.home, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
        self.log = result.stdout + result.stderr

    def evaluate(self, expression, prelude=PRELUDE):
        answer = self.home / "answer.json"
        self.call(sys.executable, "-c", f"{prelude}\njson.dump({expression}, open(sys.argv[1], 'w'))", answer)
        return json.loads(answer.read_text())

    def query(self, sql):
        with closing(sqlite3.connect(self.home / "airflow.db")) as database:
            return database.execute(sql).fetchall()
