"""Servers on loopback, which end with their test."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_for(find, seconds=300, every=0.2):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(every)
    return found


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    return []


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def addresses(process):
    """On which it and its children listen."""
    found = set()
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            found |= {each.laddr.ip for each in member.net_connections() if each.status == psutil.CONN_LISTEN}
    return {address.removeprefix("::ffff:") for address in found}


@contextmanager
def running(command, log, **variables):
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, cwd=log.parent, env=os.environ | variables
        )
    try:
        yield process
    finally:
        kill(family(process))
        process.wait()


@contextmanager
def spark_connect(folder, conf, **variables):
    port = free_port()
    conf = conf | {
        "connect.grpc.binding.address": "127.0.0.1",
        "connect.grpc.binding.port": port,
        "ui.enabled": "false",
    }
    options = [f"--conf=spark.{key}={value}" for key, value in conf.items()]
    server = "--class=org.apache.spark.sql.connect.service.SparkConnectServer"
    with running(["spark-submit", "--master=local[2]", server, *options], folder / "server.log", **variables):
        wait_for(lambda: listens(port))
        yield f"sc://127.0.0.1:{port}"


def finished(process, code=0):
    output = process.communicate()[0]
    assert process.returncode == code, output[-6000:]
    return output
