"""What a template shows of its framework and its TPU slices."""

import json
import re

import pydantic

from gangkeeper_operator.api import tpu
from gangkeeper_operator.conversion.draft import Draft

_ACCELERATOR, _TOPOLOGY = (
    "cloud.google.com/gke-tpu-accelerator",
    "cloud.google.com/gke-tpu-topology",
)


def carry_tpu(draft: Draft, slices: int) -> None:
    selector = draft.template["spec"].get("nodeSelector")
    if not isinstance(selector, dict) or _ACCELERATOR not in selector:
        return
    given = {"accelerator": selector[_ACCELERATOR], "topology": selector.get(_TOPOLOGY)}
    try:
        known = tpu.Tpu.model_validate({**given, "slices": slices})
    except pydantic.ValidationError:
        known = None
    hosts = draft.spec["hosts"]
    is_one_host = given["topology"] == tpu.EITHER_WAY and hosts == slices
    if known is None or not known.is_possible or not (hosts == known.usual_hosts or is_one_host):
        draft.note(
            "spec.tpu",
            "not set, since the node selectors name no known slice of that many hosts; the hosts "
            "get no TPU_WORKER_ID, and no node pool of their own",
        )
        return
    draft.spec["tpu"] = {**given, "slices": slices}
    del selector[_ACCELERATOR], selector[_TOPOLOGY]
    if not selector:
        del draft.template["spec"]["nodeSelector"]


def guess_framework(draft: Draft, *, is_pytorch: bool = False) -> None:
    text = json.dumps(draft.template["spec"]["containers"]).lower()
    is_pytorch = is_pytorch or "torch" in text
    if "aws.amazon.com/neuron" in text:
        framework = "Neuron"
    elif tpu.RESOURCE in text or "tpu" in draft.spec:
        framework = "PyTorchXLA" if is_pytorch else "JAX"
    elif re.search(r"\bjax|maxtext", text):
        framework = "PyTorch" if is_pytorch else "JAX"
    else:
        return
    draft.spec["framework"] = framework
    draft.note("spec.framework", f"guessed to be {framework}; change it if that is wrong")
