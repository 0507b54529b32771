"""Pod templates for test trainers, which see the repository's scripts under /repo."""

import json
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from e2e.harness import images, paths
from e2e.harness.cluster import Cluster, Object

REPOSITORY_MOUNT = "/repo"
SHARED_MOUNT = "/shared"
PACKAGES_MOUNT = "/site-packages"
SCRIPT_FOLDERS = ("examples", "e2e")
# Debian's `nobody`. Torch looks its user up by name, so it must be in /etc/passwd.
USER = 65534


@dataclass
class Trainers:
    """Makes templates for one namespace.

    By default pods run the base image, and get torch and the scripts from this machine through
    hostPaths. With `portable_image`, which must hold what the scripts import, they need nothing
    of this machine: the scripts travel in a ConfigMap.
    """

    cluster: Cluster
    namespace: str
    portable_image: str | None = None

    def template(
        self,
        command: Sequence[str] | None = None,
        env: Mapping[str, object] | None = None,
        *,
        args: Sequence[str] | None = None,
        image: str | None = None,
        shared: Path | None = None,
    ) -> Object:
        """A pod template with one container, `trainer`. `shared` appears in it as /shared."""
        # Several ranks share each core.
        variables: dict[str, object] = {"OMP_NUM_THREADS": 1}
        volumes: dict[str, Object] = {}
        if self.portable_image:
            volumes[REPOSITORY_MOUNT] = self._scripts_volume
        else:
            variables["PYTHONPATH"] = PACKAGES_MOUNT
            volumes[PACKAGES_MOUNT] = _host_path(Path(sysconfig.get_path("platlib")))
            for folder in SCRIPT_FOLDERS:
                if (paths.REPOSITORY / folder).is_dir():
                    volumes[f"{REPOSITORY_MOUNT}/{folder}"] = _host_path(paths.REPOSITORY / folder)
        if shared:
            volumes[SHARED_MOUNT] = _host_path(shared)
        variables.update(env or {})

        container: Object = {
            "name": "trainer",
            "image": image or self.portable_image or images.base_image().reference,
            "workingDir": REPOSITORY_MOUNT,
            "env": [{"name": name, "value": str(value)} for name, value in variables.items()],
            "volumeMounts": [
                {"name": Path(path).name, "mountPath": path, "readOnly": path != SHARED_MOUNT}
                for path in volumes
            ],
            "securityContext": _restricted(),
        }
        if command is not None:
            container["command"] = list(command)
        if args is not None:
            container["args"] = list(args)
        return {
            "spec": {
                "containers": [container],
                "volumes": [{"name": Path(path).name, **kind} for path, kind in volumes.items()],
                # Short, so that one test's pods don't take CPU from the next.
                "terminationGracePeriodSeconds": 5,
            }
        }

    def furnish(self, template: Object) -> None:
        """Give another template's containers our image, scripts and packages, under their own."""
        pod, ours = template["spec"], self.template()["spec"]
        (base,) = ours["containers"]
        pod["volumes"] = ours["volumes"] + pod.get("volumes", [])
        pod.setdefault("terminationGracePeriodSeconds", 1)
        for container in pod["containers"] + pod.get("initContainers", []):
            container.setdefault("image", base["image"])
            container.setdefault("workingDir", base["workingDir"])
            container["volumeMounts"] = base["volumeMounts"] + container.get("volumeMounts", [])
            if "torch" in json.dumps([container.get("command"), container.get("args")]):
                container["env"] = base["env"] + container.get("env", [])

    @cached_property
    def _scripts_volume(self) -> Object:
        scripts = {
            f"script-{number}": path
            for number, path in enumerate(
                path
                for folder in SCRIPT_FOLDERS
                for path in sorted((paths.REPOSITORY / folder).rglob("*.py"))
                if Path(__file__).resolve().parent not in path.parents
            )
        }
        config_map = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "scripts", "namespace": self.namespace},
            "data": {key: path.read_text() for key, path in scripts.items()},
        }
        # A client-side apply would copy the scripts into an annotation, which holds far less.
        self.cluster.kubectl("apply", "--server-side", "--filename=-", input=json.dumps(config_map))
        items = [
            {"key": key, "path": str(path.relative_to(paths.REPOSITORY))}
            for key, path in scripts.items()
        ]
        return {"configMap": {"name": "scripts", "items": items}}


def _host_path(folder: Path) -> Object:
    return {"hostPath": {"path": str(folder), "type": "Directory"}}


def _restricted() -> Object:
    return {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsGroup": USER,
        "runAsNonRoot": True,
        "runAsUser": USER,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
