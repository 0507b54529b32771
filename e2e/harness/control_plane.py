"""etcd, the API server, the controllers, the scheduler and DNS, all on the control host."""

import json
import secrets
from pathlib import Path

from e2e.harness import network, packages, paths
from e2e.harness.host import Host
from e2e.harness.shell import run

CONTEXT = "gangkeeper-e2e"

COREFILE = """\
cluster.local {{
    kubernetes {{
        kubeconfig {kubeconfig} {context}
    }}
}}
. {{
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
"""


def start(host: Host) -> None:
    key, certificate = _create_certificate(host)
    token = secrets.token_hex()
    _write_kubeconfig(certificate, token)

    # The data dies with the cluster, so waiting for the disk would only add jitter.
    host.start_daemon("etcd", f"--data-dir={host.folder / 'etcd'}", "--unsafe-no-fsync")
    host.start_daemon(
        "kube-apiserver",
        f"--advertise-address={network.CONTROL_ADDRESS}",
        "--allow-privileged",
        "--authorization-mode=RBAC",
        # As strict as the strictest distributions about who may set owner references.
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        "--etcd-servers=http://127.0.0.1:2379",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--service-cluster-ip-range={network.SERVICE_RANGE}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={host.write('tokens.csv', f'{token},admin,admin,system:masters')}",
    )
    kubeconfig = f"--kubeconfig={paths.KUBECONFIG}"
    ask_if_ready = (packages.clients() / "kubectl", kubeconfig, "get", "--raw=/readyz")
    host.wait_until(lambda: host.run(*ask_if_ready, check=False).returncode == 0, "the API server")

    sole_instance = (kubeconfig, "--leader-elect=false", "--secure-port=0")
    host.start_daemon("kube-scheduler", *sole_instance)
    host.start_daemon(
        "kube-controller-manager",
        *sole_instance,
        f"--root-ca-file={certificate}",
        f"--service-account-private-key-file={key}",
    )
    corefile = COREFILE.format(kubeconfig=json.dumps(str(paths.KUBECONFIG)), context=CONTEXT)
    host.start_daemon("coredns", "-conf", host.write("Corefile", corefile))


def _create_certificate(host: Host) -> tuple[Path, Path]:
    key, certificate = host.folder / "api.key", host.folder / "api.crt"
    names = (
        f"IP:{network.CONTROL_ADDRESS}",
        f"IP:{network.API_SERVICE_ADDRESS}",
        "DNS:kubernetes.default.svc",
    )
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "365"),
        *("-subj", f"/CN={CONTEXT}", "-addext", f"subjectAltName={','.join(names)}"),
        *("-keyout", key, "-out", certificate),
    )
    return key, certificate


def _write_kubeconfig(certificate: Path, token: str) -> None:
    server = f"https://{network.CONTROL_ADDRESS}:6443"
    cluster = {"server": server, "certificate-authority": str(certificate)}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": "admin"}}],
        "current-context": CONTEXT,
    }
    paths.KUBECONFIG.touch(mode=0o600)
    paths.KUBECONFIG.write_text(json.dumps(kubeconfig, indent=2))
