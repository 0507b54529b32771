"""Finds the fields of a template that Kubernetes, as its client knows it, does not have."""

import re
from collections.abc import Iterator
from typing import Any

from gangkeeper_operator.api.template import Template

Unknown = tuple[str, str, list[str]]  # Where, which, and the fields that there are.


def unknown(template: Template) -> Iterator[Unknown]:
    if not _is_plain(template):  # The client takes a second to import.
        yield from _walk(template.to_json(), "V1PodTemplateSpec", "")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    if not hasattr(value, "model_extra"):
        return True
    return value.model_extra.keys() <= {"image"} and all(_is_plain(each) for _, each in value)


def _walk(value: Any, kind: str, path: str) -> Iterator[Unknown]:
    from kubernetes import client

    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(item, kind, f"{path}[{index}]")
    elif isinstance(value, dict) and (name := re.search(r"V1\w+", kind)):
        model = getattr(client, name[0])
        kinds = {field: model.openapi_types[own] for own, field in model.attribute_map.items()}
        for field, item in value.items():
            if field in kinds:
                yield from _walk(item, kinds[field], f"{path}.{field}")
            else:
                yield path, field, list(kinds)
