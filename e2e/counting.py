"""A job of programs/counting.py, which a test can hang and end."""

import json

from e2e import harness
from e2e.jobs import Job, final_weights
from e2e.programs import counting


class CountingJob(Job):
    def start(self, **spec):
        self.shared = harness.shared_folder()
        self._write("last-step", 10**9)
        trainers = harness.Trainers(self.cluster, self.namespace)
        template = trainers.template(["python", "e2e/programs/counting.py"], shared=self.shared)
        restart = {"gracePeriodSeconds": 2, "replaceHostAfter": 99, **spec.pop("restart", {})}
        self.apply(template, timeouts={"stallSeconds": 4}, restart=restart, **spec)
        return self

    def saved_step(self):
        path = self.shared / "checkpoint"
        return json.loads(path.read_text())[0] if path.exists() else 0

    def train_for(self, steps):
        """It reads no status, so it works while the API server is away."""
        goal = self.saved_step() + steps
        self.cluster.wait_for(lambda: self.saved_step() >= goal, "more steps", steps / 5 + 90)

    def hang(self):
        self._write("hang", "")

    def recovers(self, attempt):
        """Returns the reasons of all its incidents, once that attempt has stepped."""
        status = self.wait(
            lambda s: s["attempt"] >= attempt and "resumeTime" in s["incidents"][-1],
            f"attempt {attempt}",
        )
        assert status["attempt"] == attempt
        self.train_for(10)
        return [each["reason"] for each in status["incidents"]]

    def ends_right(self):
        steps = self.saved_step() + 30
        self._write("last-step", steps)
        self.wait_until("Succeeded")
        self.wait_for_no_live_pod()
        return final_weights(self.logs(0)) == counting.undisturbed(steps)

    def _write(self, name, value):
        (self.shared / "new").write_text(str(value))
        (self.shared / "new").replace(self.shared / name)
