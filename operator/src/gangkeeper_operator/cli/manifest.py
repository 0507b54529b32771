"""Finds the TrainingJob in a file, and explains what is wrong with it."""

import difflib
import json
from collections.abc import Sequence
from typing import Any

import pydantic
from pydantic_core import ErrorDetails

from gangkeeper_operator.api import crd, names, rules
from gangkeeper_operator.api.base import Json, printable, without_nulls
from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.cli import documents
from gangkeeper_operator.cli.documents import BadInputError

# What `kubectl get -o yaml` adds. It describes a stored object, not the job that the file asks for.
_STORED_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_MAX_PROBLEMS = 20


def load(path: str) -> TrainingJob:
    body = without_nulls(_only_job(documents.read(path)))
    body.pop("status", None)
    if isinstance(body.get("metadata"), dict):
        body["metadata"] = {k: v for k, v in body["metadata"].items() if k not in _STORED_METADATA}
    try:
        job = TrainingJob.model_validate(body, by_name=False)
    except pydantic.ValidationError as error:
        raise BadInputError(*map(_explain, error.errors()[:_MAX_PROBLEMS])) from None
    if problems := rules.broken(job):
        raise BadInputError(*problems)
    return job


def _only_job(objects: Sequence[Any]) -> Json:
    mappings = [each for each in objects if isinstance(each, dict)]
    jobs = [each for each in mappings if each.get("kind") == names.KIND]
    if len(jobs) > 1:
        raise BadInputError(f"holds {len(jobs)} TrainingJobs; put each in a file of its own")
    if not jobs:
        kinds = sorted({str(each["kind"]) for each in mappings if "kind" in each})
        found = f", only {printable(', '.join(kinds), 200)}" if kinds else ""
        raise BadInputError(f"holds no object with `kind: {names.KIND}`{found}")
    return jobs[0]


def _explain(error: ErrorDetails) -> str:
    location = error["loc"]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)[1:]
    given = printable(json.dumps(error["input"], default=str), 60)
    match error["type"]:
        case "missing":
            mend = "required; add it"
        case "extra_forbidden":
            fields = list(_schema_at(location[:-1]).get("properties", {}))
            mend = f"unknown field; {_suggest(str(location[-1]), fields)}"
        case "literal_error" if choices := _schema_at(location).get("enum"):
            mend = f"{given} is not allowed; {_suggest(str(error['input']), choices)}"
        case "int_type":
            unit = " of seconds, such as 300" if path.endswith("Seconds") else ", without quotes"
            mend = f"{given} is not allowed; write a whole number{unit}"
        case "string_type" if not isinstance(error["input"], dict | list):
            mend = f"{given} is not text; put it in quotes"
        case "model_type" | "dict_type":
            mend = f"{given} is not allowed; write a mapping of fields"
        case _:
            mend = f"{given} is not allowed; {error['msg'].replace('Input', 'it', 1)}"
    return f"{path}: {mend}"


def _schema_at(location: Sequence[int | str]) -> Json:
    schema = crd.schema()
    for part in location:
        children = schema.get("properties", {})
        schema = schema.get("items", {}) if isinstance(part, int) else children.get(part, {})
    return schema


def _suggest(given: str, choices: Sequence[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(given.lower()[:100], by_lower_case, n=1, cutoff=0.7)
    return (
        f"did you mean {by_lower_case[close[0]]}?" if close else f"use one of {', '.join(choices)}"
    )
