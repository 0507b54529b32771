"""Finds the TrainingJob in a file, and explains what is wrong with it."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pydantic
from pydantic_core import ErrorDetails

from gangkeeper_operator.api import crd, names, rules
from gangkeeper_operator.api.base import Json, printable, without_nulls
from gangkeeper_operator.api.job import Metadata, TrainingJob
from gangkeeper_operator.cli import documents, durations, errors, pod_fields
from gangkeeper_operator.cli.errors import BadInputError
from gangkeeper_operator.conversion import KINDS, stored

_MAX_PROBLEMS = 20
_METADATA = [
    "name",
    "namespace",
    "labels",
    "annotations",
    "generateName",
    "finalizers",
    "ownerReferences",
]
_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(f"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_WORD}")
_WORD_MEND = "use up to 63 letters and digits, with '-', '_' or '.' between them"


def load(path: str) -> TrainingJob:
    body = without_nulls(_only_job(documents.read(path)))
    body.pop("status", None)
    if isinstance(body.get("metadata"), dict):
        body["metadata"] = stored.as_written(body["metadata"])
    job = check(body)
    for problem in _unknown_in_template(job):
        errors.warn(f"{errors.label(path)}: warning: {problem}")
    return job


def check(body: Json) -> TrainingJob:
    """Refuses what the API server would."""
    try:
        job = TrainingJob.model_validate(body, by_name=False)
    except pydantic.ValidationError as error:
        raise BadInputError(*map(_explain, error.errors()[:_MAX_PROBLEMS])) from None
    if problems := [*_bad_metadata(job.metadata), *rules.broken(job)]:
        raise BadInputError(*problems[:_MAX_PROBLEMS])
    return job


def _bad_metadata(metadata: Metadata) -> Iterator[str]:
    for field in metadata.model_extra or {}:
        if field not in _METADATA:
            yield f"metadata.{field}: unknown field; {suggest(field, _METADATA)}"
    for field in ("labels", "annotations"):
        for key, value in (getattr(metadata, field) or {}).items():
            if not _KEY.fullmatch(key if field == "labels" else key.lower()):
                mend = f"{_WORD_MEND}, after any prefix/"
                yield f"metadata.{field}: the key {key!r} is not allowed; {mend}"
            elif field == "labels" and value and not re.fullmatch(_WORD, value):
                yield f"metadata.labels: the value {value!r} is not allowed; {_WORD_MEND}"


def _unknown_in_template(job: TrainingJob) -> Iterator[str]:
    """The API server takes these in a TrainingJob, and drops them from its pods."""
    for path, field, known in pod_fields.unknown(job.spec.template):
        mend = suggest(field, known)
        yield f"spec.template{path}.{field}: unknown field, which the pods will lack; {mend}"


def _only_job(objects: Sequence[Any]) -> Json:
    mappings = [each for each in objects if isinstance(each, dict)]
    jobs = [each for each in mappings if each.get("kind") == names.KIND]
    if len(jobs) > 1:
        raise BadInputError(f"holds {len(jobs)} TrainingJobs; put each in a file of its own")
    if not jobs:
        kinds = sorted({str(each["kind"]) for each in mappings if "kind" in each})
        found = f", only {printable(', '.join(kinds), 200)}" if kinds else ""
        mend = "; `gangkeeper convert` makes one of it" if set(kinds) & set(KINDS) else ""
        raise BadInputError(f"holds no object with `kind: {names.KIND}`{found}{mend}")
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
            mend = f"unknown field; {suggest(str(location[-1]), fields)}"
        case "literal_error" if choices := _schema_at(location).get("enum"):
            mend = f"{given} is not allowed; {suggest(str(error['input']), choices)}"
        case "int_type":
            seconds = durations.parse(str(error["input"]))
            unit = f" of seconds: {seconds}" if seconds is not None else " of seconds, such as 300"
            unit = unit if "Seconds" in path else ", without quotes"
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


def suggest(given: str, choices: Sequence[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(given.lower()[:100], by_lower_case, n=1, cutoff=0.7)
    if close:
        return f"did you mean {by_lower_case[close[0]]}?"
    return f"use one of {', '.join(choices)}"
