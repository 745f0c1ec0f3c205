#!/usr/bin/env python3
"""Runs the jobs of a link on a Dask cluster.

This is a distributor in the sense of LLVM's Distributed ThinLTO: its last argument is a JSON file that lists commands
with their input and output files. The files travel through the cluster, so the workers need no shared disk. They do
need the compiler, at the path that the commands name.
"""

import argparse
import json
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

NAME = "hcc-dask"
# How many jobs wait in the cluster for each of its threads. The inputs of the others stay on disk.
BACKLOG = 4
POLL_SECONDS = 0.5


class Failure(Exception):
    """What the user is told."""


@dataclass(frozen=True)
class Job:
    command: list[str]
    inputs: list[str]
    outputs: list[str]


def read_jobs(path: Path) -> list[Job]:
    try:
        description = json.loads(path.read_bytes())
        common = description["common"]
        return [
            Job(common["args"] + job["args"], job["inputs"] + common.get("inputs", []), job["outputs"])
            for job in description["jobs"]
        ]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Failure(f"cannot read the jobs in {path}: {error!r}") from error


def relocate(job: Job) -> tuple[list[str], dict[str, str]]:
    """The job's command for a directory of its own, and the place there of each of its files.

    A path within the working directory stays as it is, since other files may refer to it.
    """
    places, moved = {}, {}
    for number, name in enumerate(job.inputs + job.outputs):
        path = PurePath(name)
        if path.is_absolute() or ".." in path.parts:
            moved[name] = f"outside-{number}/{path.name}"
        places[name] = moved.get(name, name)
    if not moved:
        return job.command, places
    names = "|".join(map(re.escape, moved))
    whole_or_value = re.compile(f"(?:^|(?<==))(?:{names})$")
    arguments = [whole_or_value.sub(lambda found: moved[found[0]], argument) for argument in job.command[1:]]
    return [job.command[0], *arguments], places


def execute(command: list[str], inputs: dict[str, bytes], outputs: list[str]) -> tuple[int, str, list[bytes]]:
    """Runs on a worker. Returns the exit status, the messages, and the outputs if the command succeeded."""
    with tempfile.TemporaryDirectory(prefix=f"{NAME}-") as directory:
        root = Path(directory)
        for name in [*inputs, *outputs]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
        for name, contents in inputs.items():
            (root / name).write_bytes(contents)
        try:
            ran = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            contents_of_outputs = [(root / name).read_bytes() for name in outputs if ran.returncode == 0]
        except OSError as error:
            return 127, f"on the worker: {error}\n", []
        return ran.returncode, (ran.stdout + ran.stderr).decode(errors="replace"), contents_of_outputs


class Cluster:
    """Dask decides where a job runs, and runs it again if its worker dies."""

    def __init__(self, address: str, timeout: float) -> None:
        try:
            import distributed
        except ImportError as error:
            raise Failure(f"{sys.executable} lacks Dask; install it with `pip install distributed`") from error
        # Its retries and tracebacks would bury the one line that says what is wrong.
        logging.disable(logging.CRITICAL)
        self.address, self.timeout, self.wait = address, timeout, distributed.wait
        try:
            self.client = distributed.Client(address, timeout=timeout)
        except (OSError, ValueError) as error:
            raise Failure(f"cannot reach the Dask scheduler at {address}: {error}") from error

    def submit(self, job: Job) -> Any:
        command, places = relocate(job)
        inputs = {places[name]: Path(name).read_bytes() for name in job.inputs}
        return self.client.submit(execute, command, inputs, [places[name] for name in job.outputs], pure=False)

    def threads(self) -> int:
        """How many the workers have. If there is no worker, this waits for one."""
        deadline = time.monotonic() + self.timeout
        while (count := sum(self.client.nthreads().values())) == 0:
            if time.monotonic() > deadline:
                raise Failure(f"the Dask scheduler at {self.address} has had no worker for {self.timeout:g} s")
            time.sleep(POLL_SECONDS)
        return int(count)

    def run(self, waiting: Iterator[Job]) -> None:
        running: dict[Any, Job] = {}
        while True:
            for job in islice(waiting, max(0, BACKLOG * self.threads() - len(running))):
                running[self.submit(job)] = job
            if not running:
                return
            try:
                done = self.wait(list(running), timeout=POLL_SECONDS, return_when="FIRST_COMPLETED").done
            except TimeoutError:
                continue
            for future in done:
                store(running.pop(future), *future.result())


def store(job: Job, status: int, messages: str, outputs: list[bytes]) -> None:
    sys.stderr.write(messages)
    if status != 0:
        raise Failure(f"the job for {PurePath(job.outputs[0]).name} failed with exit status {status}")
    for name, contents in zip(job.outputs, outputs, strict=True):
        Path(name).write_bytes(contents)


def distribute(jobs: list[Job], address: str, timeout: float) -> None:
    cluster = Cluster(address, timeout)
    try:
        cluster.run(iter(jobs))
    except Failure:
        raise
    except Exception as error:
        raise Failure(f"the Dask cluster at {address} did not finish the jobs: {error!r}") from error
    finally:
        cluster.client.close()


def main() -> int:
    parser = argparse.ArgumentParser(prog=NAME, description=__doc__)
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        default=os.environ.get("DASK_SCHEDULER_ADDRESS"),
        help="such as tcp://127.0.0.1:8786 [default: $DASK_SCHEDULER_ADDRESS]",
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=10,
        help="how long to wait for the scheduler, and for a worker while there is none [default: 10]",
    )
    parser.add_argument("jobs", type=Path, help="the JSON file that the linker has written")
    arguments = parser.parse_args()
    if not arguments.scheduler:
        parser.error("name the scheduler with --scheduler or DASK_SCHEDULER_ADDRESS")
    try:
        distribute(read_jobs(arguments.jobs), arguments.scheduler, arguments.timeout)
    except Failure as failure:
        print(f"{NAME}: error: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
