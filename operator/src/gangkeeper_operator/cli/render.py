"""`gangkeeper render`."""

from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.cli import documents
from gangkeeper_operator.pods import metadata, pod, service, sidecar

# The operator ends each pod's name with random letters, so that no name is ever reused.
_SUFFIX = "xxxxx"


def render(job: TrainingJob, output: str, sidecar_image: str | None) -> str:
    settings = sidecar.Settings(image=sidecar_image) if sidecar_image else sidecar.Settings()
    wrap = bool(job.spec.trainer.command)
    pods = [pod.build(job, i, settings, suffix=_SUFFIX, wrap=wrap) for i in range(job.spec.hosts)]
    group = metadata.pod_group(job)
    return documents.write([service.build(job), *([group] if group else []), *pods], output)
