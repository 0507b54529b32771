"""Joins the injected variables to the user's own, which always win."""

from gangkeeper_operator.api.base import Json
from gangkeeper_operator.api.spec import Spec
from gangkeeper_operator.frameworks import references
from gangkeeper_operator.frameworks.base import Framework, Launch
from gangkeeper_operator.frameworks.pytorch import PyTorch

_FRAMEWORKS = {"PyTorch": PyTorch(), "Generic": Framework()}
_PER_PROCESS = ("RANK", "LOCAL_RANK")


def for_pod(spec: Spec, host: int, launch: Launch, shared_dir: str) -> list[Json]:
    """The trainer's whole `env`. Ours come first, so that the user's can refer to them."""
    framework = _FRAMEWORKS[spec.framework]
    injected = framework.host_variables(spec, host, shared_dir)
    injected |= framework.launch_variables(spec, launch)
    theirs = _users_variables(spec)
    taken = {each["name"] for each in theirs}
    ours = [{"name": k, "value": v} for k, v in injected.items() if k not in taken]
    changing = [*for_launch(spec, launch), *(_PER_PROCESS if spec.launch == "PerProcess" else ())]
    templates = references.templates(changing, theirs, spec.words)
    return ours + theirs + (templates if spec.trainer.command else [])


def for_launch(spec: Spec, launch: Launch) -> dict[str, str]:
    """What the launcher lays over the pod's variables for one attempt."""
    taken = {each["name"] for each in _users_variables(spec)}
    injected = _FRAMEWORKS[spec.framework].launch_variables(spec, launch)
    return {name: value for name, value in injected.items() if name not in taken}


def _users_variables(spec: Spec) -> list[Json]:
    theirs = [variable.to_json() for variable in spec.trainer.env or []]
    by_name = {each["name"]: each for each in theirs}
    return theirs + [
        {**by_name[given], "name": other}
        for pair in _FRAMEWORKS[spec.framework].synonyms
        for given, other in (pair, pair[::-1])
        if given in by_name and other not in by_name
        if f"$({other})" not in by_name[given].get("value", "")
    ]
