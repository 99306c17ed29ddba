"""PostgreSQL and MariaDB, on loopback."""

import getpass
import glob
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow.csv
import pytest

from tests.services.processes import free_port, running, wait_for


@dataclass
class Database:
    port: int
    password: str

    @property
    def variables(self):
        return {"SYNTHOUSE_JDBC_USER": "shop", "SYNTHOUSE_JDBC_PASSWORD": self.password}

    def call(self, statement, given=b""):
        variables = os.environ | dict.fromkeys(["PGPASSWORD", "MYSQL_PWD"], self.password)
        return subprocess.run([*self.client, statement], input=given, env=variables, capture_output=True)

    def sql(self, statement, given=b""):
        """Returns the rows as text. Names may be put in double quotes."""
        done = self.call(statement, given)
        assert done.returncode == 0, done.stderr
        return [line.split("\t") for line in done.stdout.decode(errors="replace").splitlines()]

    def load(self, name, columns, table):
        self.sql(f"CREATE TABLE {name} ({columns})")
        self.insert(name, table)


class Postgres(Database):
    driver, jar = "org.postgresql.Driver", Path("/usr/share/java/postgresql.jar")

    @property
    def url(self):
        return f"jdbc:postgresql://127.0.0.1:{self.port}/postgres"

    @property
    def client(self):
        return ["psql", "-h127.0.0.1", f"-p{self.port}", "-Ushop", "-dpostgres", "-qAtF\t", "-c"]

    def insert(self, name, table):
        sink = pyarrow.BufferOutputStream()
        pyarrow.csv.write_csv(table, sink)
        self.sql(f"COPY {name} FROM STDIN CSV HEADER", sink.getvalue().to_pybytes())


class MariaDb(Database):
    driver, jar = "org.mariadb.jdbc.Driver", Path("/usr/share/java/mariadb-java-client.jar")

    @property
    def url(self):
        return f"jdbc:mariadb://127.0.0.1:{self.port}/"

    @property
    def client(self):
        options = "--local-infile", "--default-character-set=utf8mb4", "--init-command=SET sql_mode = 'ANSI_QUOTES'"
        return ["mariadb", "--no-defaults", "-h127.0.0.1", f"-P{self.port}", "-ushop", *options, "-BNe"]

    def insert(self, name, table):
        def field(value):
            return "NULL" if value is None else '"' + str(int(value) if isinstance(value, bool) else value) + '"'

        lines = "".join(",".join(map(field, row.values())) + "\n" for row in table.to_pylist())
        layout = "FIELDS TERMINATED BY ',' ENCLOSED BY '\"' ESCAPED BY ''"
        self.sql(f"LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE {name} {layout}", lines.encode())


@contextmanager
def postgres(log):
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"), default=None)  # noqa: PTH207
    if not (programs and Postgres.jar.exists()):
        pytest.skip("it takes Debian's postgresql and libpostgresql-jdbc-java")
    user = "postgres" if os.getuid() == 0 else getpass.getuser()  # the server refuses root
    as_user = ["runuser", "-u", user, "--"] * (os.getuid() == 0)
    server = Postgres(free_port(), secrets.token_hex(12))
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user)
        Path(folder, "password").write_text(server.password)
        options = ["-Ushop", "--auth=scram-sha-256", f"--pwfile={folder}/password", "--no-sync", "-EUTF8"]
        command = [*as_user, f"{programs}/initdb", *options, f"{folder}/data"]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        options = [f"-D{folder}/data", "-h127.0.0.1", f"-p{server.port}", f"-k{folder}", "-clog_statement=all"]
        with running([*as_user, f"{programs}/postgres", *options], log):
            wait_for(lambda: server.call("SELECT 1").returncode == 0, seconds=60)
            yield server


@contextmanager
def mariadb(log):
    if not (Path("/usr/sbin/mariadbd").exists() and MariaDb.jar.exists()):
        pytest.skip("it takes Debian's mariadb-server and libmariadb-java")
    server = MariaDb(free_port(), secrets.token_hex(12))
    with tempfile.TemporaryDirectory() as folder:
        options = ["--no-defaults", f"--user={getpass.getuser()}", f"--datadir={folder}/data"]
        subprocess.run(["mariadb-install-db", *options, "--skip-test-db"], capture_output=True, check=True)
        Path(folder, "users.sql").write_text(f"GRANT ALL ON *.* TO shop@'%' IDENTIFIED BY '{server.password}';\n")
        options += [f"--init-file={folder}/users.sql", f"--socket={folder}/socket", "--skip-name-resolve"]
        options += ["--bind-address=127.0.0.1", f"--port={server.port}", "--character-set-server=utf8mb4"]
        with running(["/usr/sbin/mariadbd", *options], log):
            wait_for(lambda: server.call("SELECT 1").returncode == 0, seconds=60)
            yield server
