"""Connects to the operator with the token on stdin, and reports that host 0 has crashed."""

import json
import ssl
import sys

from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

token = sys.stdin.read().strip()
headers = {"Authorization": f"Bearer {token}"} if token else {}
crash = {"attempt": 0, "exitCode": 99, "failure": {"exitCode": 99, "age": 0}}
claims = {"job": sys.argv[2], "host": 0, "pod": sys.argv[3]}
tls = {
    "ssl": ssl.create_default_context(cadata=sys.argv[4]),
    "server_hostname": "gangkeeper.gangkeeper-system.svc",
}
try:
    with connect(sys.argv[1], additional_headers=headers, proxy=None, **tls) as operator:
        desired = json.loads(operator.recv(timeout=30))
        print(desired["mode"])
        launcher = {"seen": 0, "busy": False, "run": crash}
        # The pod's real sidecar reports too, so say it until the operator has acted on it.
        for _ in range(600):
            if desired["mode"] != "Run":
                break
            operator.send(json.dumps({"type": "report", **claims, "launcher": launcher}))
            try:
                desired = json.loads(operator.recv(timeout=0.05))
            except TimeoutError:
                continue
except InvalidStatus as refusal:
    print(refusal.response.status_code)
