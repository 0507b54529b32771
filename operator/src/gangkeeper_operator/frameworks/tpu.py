"""What the TPU runtime needs, under any framework. GKE injects it only for Indexed Jobs."""

from gangkeeper_operator.api.spec import Spec
from gangkeeper_operator.frameworks.base import Place


def host_variables(spec: Spec, place: Place) -> dict[str, str]:
    if spec.tpu is None:
        return {}
    index, worker = divmod(place.host, spec.hosts_per_slice)
    first = place.host - worker
    variables = {
        "TPU_WORKER_ID": str(worker),
        "TPU_WORKER_HOSTNAMES": ",".join(
            map(place.name_of, range(first, first + spec.hosts_per_slice))
        ),
    }
    if spec.tpu.slices > 1:
        variables["MEGASCALE_NUM_SLICES"] = str(spec.tpu.slices)
        variables["MEGASCALE_SLICE_ID"] = str(index)
        variables["MEGASCALE_COORDINATOR_ADDRESS"] = place.name_of(0)
    return variables
