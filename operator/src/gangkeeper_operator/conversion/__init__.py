"""Other operators' jobs as TrainingJobs, with a note of all that changes or is lost."""

import copy
from collections.abc import Sequence

from gangkeeper_operator.api.base import Json
from gangkeeper_operator.conversion import indexed_job, jobset, pytorchjob
from gangkeeper_operator.conversion.draft import Draft
from gangkeeper_operator.conversion.source import Source

KINDS = {"PyTorchJob": pytorchjob.convert, "JobSet": jobset.convert, "Job": indexed_job.convert}


def convert(body: Json, others: Sequence[Json]) -> tuple[Json, list[str]]:
    """`others` are the objects that came with it."""
    source = Source(copy.deepcopy(body))
    source.skip("apiVersion", "kind", "status")
    try:
        draft = Draft(source, others)
        KINDS[body["kind"]](source.child("spec"), draft)
    finally:
        source.refuse_slips()  # One may be the cause of another error.
    job = draft.finish()
    return job, [*draft.notes, *(f"{path}: not carried over" for path in source.untaken())]


def title(body: Json) -> str:
    metadata = body.get("metadata")
    name = metadata.get("name", "") if isinstance(metadata, dict) else ""
    return f"{body.get('kind', 'an object')} {name}".rstrip()
