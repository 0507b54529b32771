"""What makes a host a Kubernetes node: containerd, the kubelet and kube-proxy."""

import json
import tempfile
from pathlib import Path
from typing import Any

from e2e.harness import cgroups, layers, network, paths
from e2e.harness.host import Host
from e2e.harness.images import Image

# The kubelet sets these at start. They are not namespaced, so it gets stand-ins.
MACHINE_WIDE_SYSCTLS = (
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
)
CTR = ("ctr", "--namespace=k8s.io")


def start_runtime(host: Host, pause: Image) -> None:
    _mount_private_folders(host)
    _mount_cgroups(host)
    _shield_sysctls(host)
    cni = host.write("cni-config/pods.conflist", _cni_config(host))
    config = host.write("containerd.toml", _containerd_config(pause, cni.parent))
    host.start_daemon("containerd", "--config", config)
    host.wait_until(lambda: host.run(*CTR, "version", check=False).returncode == 0, "containerd")
    load_image(host, pause)


def join_cluster(host: Host) -> None:
    host.start_daemon(
        "kubelet",
        f"--config={host.write('kubelet.json', _kubelet_config())}",
        f"--kubeconfig={paths.KUBECONFIG}",
        f"--node-ip={network.node_address(host.name)}",
    )
    host.start_daemon("kube-proxy", f"--config={host.write('kube-proxy.json', _proxy_config())}")


def load_image(host: Host, image: Image) -> None:
    if image.reference in host.run(*CTR, "images", "list", "--quiet").stdout.split():
        return
    present = host.run(*CTR, "content", "list", "--quiet").stdout.split()
    with tempfile.NamedTemporaryFile(dir=host.folder) as archive:
        layers.write_archive(image.index_file, archive, omitted_digests=present)
        host.run(*CTR, "images", "import", archive.name)


def remove_other_tags(host: Host, image: Image) -> None:
    """Free the disk that earlier builds take. Running containers are not affected."""
    for line in host.run(*CTR, "images", "list").stdout.splitlines():
        reference, _, digest, *_ = line.split()
        if reference.startswith(f"{image.repository}:") and reference != image.reference:
            # containerd also lists each image under its ID.
            aliases = host.run(*CTR, "images", "list", "--quiet", f"target.digest=={digest}")
            names = aliases.stdout.split()
            host.run(
                *CTR, "images", "remove", *([reference] if image.reference in names else names)
            )


def _mount_private_folders(host: Host) -> None:
    # Pod volumes propagate from the kubelet to containers, though not back to this machine.
    host.run("mount", "--make-rshared", "/")
    for folder in ("/run", "/var/log"):
        host.run("mount", "--types=tmpfs", "tmpfs", folder)
    for name in ("cni", "containerd", "kubelet"):
        (host.folder / name).mkdir()
        host.run("mount", "--mkdir", "--bind", host.folder / name, f"/var/lib/{name}")


def _mount_cgroups(host: Host) -> None:
    """Mount /sys afresh, so that it shows the host's own devices, and its groups as the roots."""
    host.run("mount", "--types=sysfs", "sysfs", "/sys")
    host.run("mount", "--types=tmpfs", "tmpfs", cgroups.ROOT)
    for hierarchy in host.cgroups:
        folder = cgroups.mount_point(hierarchy)
        options = f"none,{hierarchy}" if hierarchy.startswith("name=") else hierarchy
        host.run("mount", "--mkdir", "--types=cgroup", f"--options={options}", "cgroup", folder)
        if "," in hierarchy:
            for controller in hierarchy.split(","):
                host.run("ln", "--symbolic", folder, cgroups.ROOT / controller)


def _shield_sysctls(host: Host) -> None:
    for name in MACHINE_WIDE_SYSCTLS:
        real = Path("/proc/sys", name)
        if real.exists():
            host.run("mount", "--bind", host.write(f"sysctl/{real.name}", real.read_text()), real)


def _cni_config(host: Host) -> dict[str, Any]:
    addresses = {
        "type": "host-local",
        "subnet": network.pod_range(host.name),
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    bridge = {"type": "bridge", "isGateway": True, "hairpinMode": True, "ipam": addresses}
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}


def _containerd_config(pause: Image, cni_folder: Path) -> str:
    return f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
disable_apparmor = true
disable_hugetlb_controller = true
# Lowering an OOM score takes CAP_SYS_RESOURCE, which root in a sandbox often lacks.
restrict_oom_score_adj = true
sandbox_image = "{pause.reference}"

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = {json.dumps(str(cni_folder))}
"""


def _kubelet_config() -> dict[str, Any]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        # Its port can be reached only from the cluster's own network.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [network.CONTROL_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        # A full disk must not cost pods, or images that no registry could supply again.
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "failSwapOn": False,
        # Carry on where raising limits or lowering OOM scores is forbidden.
        "featureGates": {"KubeletInUserNamespace": True},
        "oomScoreAdj": 0,
    }


def _proxy_config() -> dict[str, Any]:
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": str(paths.KUBECONFIG)},
        "clusterCIDR": network.POD_RANGE,
        "mode": "iptables",
        # Zero leaves the machine's own settings alone.
        "conntrack": {"maxPerCore": 0, "tcpCloseWaitTimeout": "0s", "tcpEstablishedTimeout": "0s"},
        "oomScoreAdj": 0,
    }
