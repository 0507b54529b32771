"""The spec of a batch Job, on its own or inside a JobSet."""

from gangkeeper_operator.api.base import Json
from gangkeeper_operator.conversion.draft import Draft
from gangkeeper_operator.conversion.source import ConversionError, Source


def size(spec: Source, default_mode: str) -> int:
    parallelism = spec.count("parallelism", 1)
    completions = spec.count("completions", parallelism)
    if completions != parallelism:
        raise ConversionError(
            f"{spec.at('parallelism')}: {parallelism} at a time of {completions} is no gang; "
            "make it equal to completions"
        )
    if (spec.take("completionMode", str) or default_mode) != "Indexed" and parallelism > 1:
        raise ConversionError(
            f"{spec.at('completionMode')}: its pods have no ranks; set it to Indexed"
        )
    # Nothing is made again before the old attempt has gone, whatever the policy.
    spec.skip("podReplacementPolicy")
    spec.skip_if("manualSelector", False)
    spec.skip_if("managedBy", "kubernetes.io/job-controller")
    if not spec.has("manualSelector"):
        spec.skip("selector")
    return parallelism


def rules(spec: Source, draft: Draft, actions: dict[str, str]) -> list[Json]:
    """From its podFailurePolicy, given what each of its actions amounts to."""
    found = []
    for rule in spec.child("podFailurePolicy").children("rules"):
        action, codes = actions.get(rule.need("action", str)), rule.child("onExitCodes")
        values, operator = codes.take("values", list), codes.take("operator", str)
        conditions = rule.children("onPodConditions")
        is_disruption = [each.take("type", str) for each in conditions] == ["DisruptionTarget"]
        for each in conditions:
            each.skip_if("status", "True")
        if codes.take("containerName", str) and len(draft.template["spec"]["containers"]) > 1:
            draft.note(codes.at("containerName"), "rules match the trainer's exit code alone")
        if action and values and operator in ("In", "NotIn"):
            found.append(
                {"exitCodes" if operator == "In" else "exitCodesNotIn": values, "action": action}
            )
        elif action and is_disruption and action != "RestartUncounted":
            found.append({"reasons": ["Disrupted"], "action": action})
        elif not (action and is_disruption):  # An eviction is not counted anyway.
            draft.note(rule.path, "not carried over")
    return found
