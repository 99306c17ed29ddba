"""PostgreSQL and an S3 server, on loopback."""

import getpass
import glob
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow.csv
import pytest
from pyarrow import fs

from tests.services.processes import free_port, running, wait_for

JDBC_JAR = Path("/usr/share/java/postgresql.jar")


@dataclass
class Postgres:
    port: int
    password: str

    @property
    def url(self):
        return f"jdbc:postgresql://127.0.0.1:{self.port}/postgres"

    def sql(self, statement, given=b"", check=True):
        command = ["psql", "-h127.0.0.1", f"-p{self.port}", "-Ushop", "-dpostgres", "-c", statement]
        variables = os.environ | {"PGPASSWORD": self.password}
        return subprocess.run(command, input=given, env=variables, capture_output=True, check=check).returncode == 0

    def load(self, name, columns, table):
        sink = pyarrow.BufferOutputStream()
        pyarrow.csv.write_csv(table, sink)
        self.sql(f"CREATE TABLE {name} ({columns})")
        self.sql(f"COPY {name} FROM STDIN CSV HEADER", sink.getvalue().to_pybytes())


@contextmanager
def postgres(log):
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"), default=None)  # noqa: PTH207
    if not (programs and JDBC_JAR.exists()):
        pytest.skip("it takes Debian's postgresql and libpostgresql-jdbc-java")
    user = "postgres" if os.getuid() == 0 else getpass.getuser()  # the server refuses root
    as_user = ["runuser", "-u", user, "--"] * (os.getuid() == 0)
    server = Postgres(free_port(), secrets.token_hex(12))
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user)
        Path(folder, "password").write_text(server.password)
        options = ["-Ushop", "--auth=scram-sha-256", f"--pwfile={folder}/password", "--no-sync", f"{folder}/data"]
        subprocess.run([*as_user, f"{programs}/initdb", *options], cwd=folder, capture_output=True, check=True)
        options = [f"-D{folder}/data", "-h127.0.0.1", f"-p{server.port}", f"-k{folder}", "-clog_statement=all"]
        with running([*as_user, f"{programs}/postgres", *options], log):
            wait_for(lambda: server.sql("SELECT 1", check=False), seconds=60)
            yield server


@dataclass
class Store:
    endpoint: str
    secret: str

    @property
    def variables(self):
        keys = {"AWS_ACCESS_KEY_ID": "shop", "AWS_SECRET_ACCESS_KEY": self.secret, "AWS_ENDPOINT_URL": self.endpoint}
        return keys | {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true", "AWS_ALLOW_HTTP": "true"}

    @property
    def files(self):
        keys = {"access_key": "shop", "secret_key": self.secret, "region": "us-east-1"}
        return fs.S3FileSystem(endpoint_override=self.endpoint, allow_bucket_creation=True, **keys)

    def contents(self, folder):
        system = self.files
        found = system.get_file_info(fs.FileSelector(folder, recursive=True))
        return {each.path: system.open_input_file(each.path).read() for each in found if each.is_file}


@contextmanager
def seaweed(folder):
    if not shutil.which("weed"):
        pytest.skip("it takes SeaweedFS")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    store = Store(f"http://127.0.0.1:{ports['s3.port']}", secrets.token_hex(12))
    user = {"name": "shop", "credentials": [{"accessKey": "shop", "secretKey": store.secret}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    options = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": folder, "s3.config": folder / "users.json"}
    options |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64, "volume.max": 100, "s3.port.iceberg": 0}

    def takes_a_file():
        with suppress(OSError):
            store.files.create_dir("lake")
            with store.files.open_output_stream("lake/ready") as file:
                file.write(b"yes")
            return True

    with running(["weed", "server", "-s3", *(f"-{key}={value}" for key, value in options.items())], folder / "log"):
        wait_for(takes_a_file, seconds=120, every=1)
        yield store
