"""Writes the files that are made from the API models. A test fails when they have drifted."""

import json
from pathlib import Path

import yaml

from gangkeeper_operator.api import crd

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "Generated from operator/src/gangkeeper_operator/api by `make generate`. Do not edit."


def files() -> dict[Path, str]:
    plain = crd.definition()
    # A template, since Helm never upgrades a chart's crds/ folder. Deleting a CRD deletes every
    # job, so it is kept on uninstall.
    kept = crd.definition()
    kept["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    return {
        ROOT / "crds/gangkeeper.dev_trainingjobs.yaml": f"# {NOTICE}\n{as_yaml(plain)}",
        ROOT / "charts/gangkeeper/templates/crd.yaml": f"# {NOTICE}\n{as_yaml(kept)}",
    }


def as_yaml(document: dict) -> str:
    unshared = json.loads(json.dumps(document))  # Or shared lists would become YAML anchors.
    return yaml.safe_dump(unshared, sort_keys=False, width=100)


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
