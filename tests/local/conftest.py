import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gangkeeper import procfs
from tests.support.waiting import wait_for


class Run:
    """One `gangkeeper run -o json`."""

    def __init__(self, manifest, directory):
        self.directory = directory
        (directory / "job.json").write_text(json.dumps(manifest))
        programs = Path(sys.executable).parent
        with (directory / "stderr").open("wb") as stderr:
            self.process = subprocess.Popen(
                [programs / "gangkeeper", "run", "job.json", "-o", "json"],
                env={
                    **os.environ,
                    "PATH": f"{programs}:{os.environ['PATH']}",
                    "RUN": str(directory),
                },
                cwd=directory,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )

    @property
    def log(self):
        return (self.directory / "stderr").read_text(errors="replace")

    def wait_for_log(self, text, count=1):
        wait_for(lambda: self.log.count(text) >= count, repr(text))

    def status(self, timeout=180):
        output, _ = self.process.communicate(timeout=timeout)
        assert output, self.log
        return json.loads(output)["status"]

    def processes(self):
        """Everything that it started, wherever that has been reparented to."""
        everybody = procfs.processes()
        return [p for p in everybody if procfs.environment(p.pid).get("RUN") == str(self.directory)]


@pytest.fixture
def run(tmp_path_factory):
    runs = []

    def run(manifest):
        runs.append(Run(manifest, tmp_path_factory.mktemp("run")))
        return runs[-1]

    yield run
    for each in runs:
        print(each.log[-8000:])
        for leftover in each.processes():
            procfs.send_signal(leftover.pid, 9)
        each.process.wait()
