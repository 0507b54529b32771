"""A real Prometheus scrapes the operator, and a hung job pages somebody."""

from e2e import chart, jobs, prometheus
from e2e.harness import shell
from e2e.jobs import Job
from monitoring import dashboards

HANGS_ONCE = """
import gangkeeper, itertools, os, time
for step in itertools.count(1):
    hung = step > 30 and os.environ["GANGKEEPER_ATTEMPT"] == "0"
    time.sleep(999 if hung else 0.05)
    gangkeeper.step(step, loss=1 / step)
"""


def test_a_hung_jobs_alert_fires_and_resolves_and_every_panel_has_data(
    local_cluster, namespace, trainers, tmp_path
):
    cluster = local_cluster
    prometheus.install()
    quick = {"intervalSeconds": 1, "thresholds": {"notProgressingSeconds": 0}}
    rules = chart.render(alerts={"prometheusRule": {"enabled": True}, **quick})["PrometheusRule"][
        "spec"
    ]
    target = f"{jobs.leader(cluster)['status']['podIP']}:9090"

    def metrics():
        return prometheus.fetch(cluster, f"http://{target}/metrics")

    with prometheus.running(cluster, tmp_path, target, rules) as received:

        def pages(state):
            wanted = (state, "GangkeeperJobNotProgressing", namespace)
            return [
                each["annotations"]["summary"]
                for each in received()
                if (each["status"], *map(each["labels"].get, ("alertname", "job_namespace")))
                == wanted
            ]

        template = trainers.template(["python", "-c", HANGS_ONCE])
        job = Job(cluster, namespace)
        hold = {"gangkeeper.dev/hold-until": "2999-01-01T00:00:00Z"}
        job.apply(template, hosts=1, timeouts={"stallSeconds": 4}, annotations=hold)
        assert f"{namespace}/job" in cluster.wait_for(lambda: pages("firing"), "the page")[0]
        job.kubectl("annotate", "tj/job", "gangkeeper.dev/hold-until-")
        cluster.wait_for(lambda: pages("resolved"), "the alert to resolve")

        boards = dashboards.fleet(), dashboards.job()
        queries = [t["expr"] for board in boards for p in board["panels"] for t in p["targets"]]
        queries += [each["expr"] for each in boards[1]["annotations"]["list"]]
        for name, value in {"$namespace": namespace, "$job": "job", "$__range": "6h"}.items():
            queries = [each.replace(name, value) for each in queries]
        cluster.wait_for(
            lambda: all(prometheus.query(cluster, *queries)), "data in every panel", 30
        )

    checked = shell.run("promtool", "check", "metrics", input=metrics(), check=False)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    job.kubectl("delete", "tj", "job")
    cluster.wait_for(lambda: namespace not in metrics(), "the job's series to go")
