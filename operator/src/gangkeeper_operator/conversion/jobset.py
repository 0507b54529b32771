"""A JobSet. Its replicas, end to end, are the hosts; on TPUs, each is a slice."""

import re
from dataclasses import dataclass

from gangkeeper_operator.api import names, tpu
from gangkeeper_operator.api.base import Json
from gangkeeper_operator.conversion import accelerators, batch, stored, templates
from gangkeeper_operator.conversion.draft import Draft
from gangkeeper_operator.conversion.source import ConversionError, Source

_PREFIX = "jobset.sigs.k8s.io"
_EXCLUSIVE = f"alpha.{_PREFIX}/exclusive-topology"
_ACTIONS = {
    "FailJobSet": "Fail",
    "RestartJobSet": "Restart",
    "RestartJobSetAndIgnoreMaxRestarts": "RestartUncounted",
}


@dataclass
class _Role:
    name: str
    replicas: int
    size: int
    template: Json
    metadata: Source
    job: Source
    first_host: int = 0


def convert(spec: Source, draft: Draft) -> None:
    roles = _gang(spec, draft)
    main = roles[0]
    draft.spec.update(
        hosts=sum(each.replicas * each.size for each in roles), template=main.template
    )
    draft.carry(spec, "ttlSecondsAfterFinished")
    draft.carry(main.job, "activeDeadlineSeconds")
    draft.carry_suspend(spec)
    spec.child("successPolicy").skip_if("operator", "All")
    spec.child("startupPolicy").skip_if("startupPolicyOrder", "AnyOrder")
    spec.skip_if("managedBy", f"{_PREFIX}/jobset-controller")
    _failure_policy(spec.child("failurePolicy"), main.job, draft)

    accelerators.carry_tpu(draft, slices=sum(each.replicas for each in roles))
    for annotations in (draft.annotations, *(_annotations(each) for each in roles)):
        key = annotations.pop(_EXCLUSIVE, None)
        if key and not (key == tpu.NODE_POOL_LABEL and "tpu" in draft.spec):
            draft.note(
                _EXCLUSIVE, "not carried over; only TPU slices get a node pool to themselves"
            )
        if annotations is not draft.annotations:
            draft.notes += [
                f"the Job's annotation {each}: not carried over" for each in annotations
            ]
    _translate_labels(spec, roles, draft)
    _rename_hosts(spec.child("network"), roles, draft)
    accelerators.guess_framework(draft)


def _annotations(role: _Role) -> Json:
    return role.metadata.take("annotations", dict) or {}


def _gang(spec: Source, draft: Draft) -> list[_Role]:
    """The largest replicated job, and any with the same template."""
    roles = []
    for each in spec.children("replicatedJobs"):
        each.skip_if("groupName", "default")
        outer = each.child("template")
        metadata, job = outer.child("metadata"), outer.child("spec")
        job.skip_if("backoffLimit", 0)
        name, replicas = each.need("name", str), each.count("replicas", 1)
        roles.append(
            _Role(name, replicas, batch.size(job, "Indexed"), templates.read(job), metadata, job)
        )
    if not roles:
        raise ConversionError(f"{spec.at('replicatedJobs')}: required; add it")
    largest = max(roles, key=lambda each: each.replicas * each.size)
    alike, hosts = [], 0
    for role in roles:
        differences = "; ".join(templates.differences(largest.template, role.template))
        where = f"the replicated job {role.name}"
        cause = f"all hosts have the template of {largest.name}, and its {differences}"
        if templates.essentials(role.template) == templates.essentials(largest.template):
            role.first_host, hosts = hosts, hosts + role.replicas * role.size
            role.template = largest.template
            alike.append(role)
            if differences:
                draft.note(where, cause)
        elif re.search(_host_of(role), templates.text(largest.template)):
            raise ConversionError(f"{where}: the others need it, but {cause}; make them equal")
        else:
            draft.note(where, f"left out with its {role.replicas * role.size} pods, since {cause}")
    return alike


def _host_of(role: _Role) -> str:
    return rf"[^\s=]*-{re.escape(role.name)}-[0-9]+-\S*"


def _failure_policy(policy: Source, job: Source, draft: Draft) -> None:
    budget = policy.take("maxRestarts", int)
    draft.carry_budget(policy.at("maxRestarts"), budget)
    if budget is None:
        draft.note(policy.at("maxRestarts"), "was 0 by default; now restart.maxRestarts applies")
    if policy.take("restartStrategy", str) in ("Recreate", "BlockingRecreate"):
        draft.note(
            policy.at("restartStrategy"),
            "restarts are in place; for new pods, set restart.strategy: Recreate",
        )
    # By why a Job failed. The first rule for each decides.
    by_reason: dict[str, str] = {}
    for rule in policy.children("rules"):
        rule.skip("name")
        action = _ACTIONS.get(rule.need("action", str))
        known = ("PodFailurePolicy", "BackoffLimitExceeded")
        patterns = rule.take("onJobFailureMessagePatterns", list)
        if action is None or patterns:
            rule.skip("onJobFailureReasons")
            draft.note(rule.path, "not carried over")
            continue
        for reason in rule.take("onJobFailureReasons", list) or known:
            if reason in known:
                by_reason.setdefault(reason, action)
            else:
                draft.note(rule.at("onJobFailureReasons"), f"{reason} is not carried over")
    otherwise = by_reason.get("BackoffLimitExceeded", "Restart")
    actions = {
        "FailJob": by_reason.get("PodFailurePolicy", "Restart" if budget else "Fail"),
        "Ignore": "RestartUncounted",
        "Count": otherwise,
    }
    rules = batch.rules(job, draft, actions)
    rules += [{"reasons": ["TrainerFailed"], "action": otherwise}] if otherwise != "Restart" else []
    if rules:
        draft.restart["rules"] = rules


def _translate_labels(spec: Source, roles: list[_Role], draft: Draft) -> None:
    main, replicas = roles[0], sum(each.replicas for each in roles)
    constants = {f"{_PREFIX}/jobset-name": draft.name, f"{_PREFIX}/global-replicas": str(replicas)}
    renamed = {f"{_PREFIX}/jobset-name": names.JOB_LABEL}
    indexes = [f"{_PREFIX}/job-global-index"]
    if len(roles) == 1:
        constants[f"{_PREFIX}/replicatedjob-name"] = main.name
        constants[f"{_PREFIX}/replicatedjob-replicas"] = str(replicas)
        indexes.append(f"{_PREFIX}/job-index")
    if replicas == 1:
        constants |= dict.fromkeys(indexes, "0")
        constants |= dict.fromkeys(stored.JOB_NAME_LABELS, f"{draft.name}-{main.name}-0")
    elif "tpu" in draft.spec or replicas == draft.spec["hosts"]:
        renamed |= dict.fromkeys(
            indexes, names.SLICE_LABEL if "tpu" in draft.spec else names.HOST_LABEL
        )
    coordinator = spec.child("coordinator")
    name = coordinator.take("replicatedJob", str)
    if role := next((each for each in roles if each.name == name), None):
        host = role.first_host + coordinator.count("jobIndex", 0) * role.size
        constants[f"{_PREFIX}/coordinator"] = draft.host_name(
            host + coordinator.count("podIndex", 0)
        )
    elif name:
        draft.note(coordinator.path, "not carried over")
    draft.translate_labels(constants, renamed)
    if replicas > 1 and re.search("job.completion.index", str(draft.template), re.IGNORECASE):
        draft.note(
            "spec.template", "JOB_COMPLETION_INDEX now counts all hosts, not those of one replica"
        )


def _rename_hosts(network: Source, roles: list[_Role], draft: Draft) -> None:
    """From <jobset>-<job>-<replica>-<index>.<subdomain>."""
    network.skip("enableDNSHostnames", "publishNotReadyAddresses")
    template = draft.template
    subdomains = (
        network.take("subdomain", str),
        template["spec"].pop("subdomain", None),
        draft.name,
    )
    subdomain = "|".join(templates.spellings(template, each) for each in subdomains if each)
    name = templates.spellings(template, draft.name)
    for role in roles:
        prefix = rf"(?<![\w-]){name}-{templates.spellings(template, role.name)}"
        job_name = templates.spellings(template, f"{draft.name}-{role.name}-0")
        index = r"[0-9]{1,5}|\$\(\w+\)|\$\{\w+\}|\$\w+"
        replica = rf"(?:{prefix}-([0-9]{{1,5}})|(?<![\w-]){job_name})"
        pattern = rf"{replica}-({index})(?:\.(?:{subdomain}))?(?![\w-]|\.\$)"

        def rename(match: re.Match[str], role: _Role = role) -> str:
            first = role.first_host + int(match[1] or 0) * role.size
            if match[2].isdecimal():
                return draft.host_name(first + int(match[2]))
            return match[0] if first else draft.host_name(match[2])

        draft.rename_hosts(templates.rewrite(template, pattern, rename))
        if left := re.search(rf"{prefix}(?!\w)\S*|{_host_of(role)}", templates.text(template)):
            draft.note(
                "spec.template",
                f"if {left[0]} is to name a host, change it; "
                f"they are now {draft.host_name('<host>')}",
            )
