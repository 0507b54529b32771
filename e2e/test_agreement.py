"""The API server and the command line agree on what is valid, the docs' manifests included."""

import copy
import json
import re
import textwrap

import pytest
import yaml

from e2e.harness import paths
from gangkeeper_operator.api import crd
from gangkeeper_operator.cli import manifest as reader
from gangkeeper_operator.cli.errors import BadInputError
from tests.support import cli
from tests.support.manifests import manifest

PAGES = [paths.REPOSITORY / "README.md", *sorted((paths.REPOSITORY / "docs").glob("*.md"))]
BLOCKS = {
    f"{page.name}-{number}": textwrap.dedent(block)
    for page in PAGES
    for number, block in enumerate(re.findall(r"(?s)```yaml\n(.*?)```", page.read_text()))
}
FULL = manifest(
    precompile={"args": ["a"], "env": [{"name": "A", "value": "b"}]},
    progress={"phases": [{"name": "a", "startPattern": "a", "endPattern": "b"}]},
    restart={"rules": [{"exitCodes": [1], "reasons": ["TrainerFailed"], "action": "Fail"}]},
    avoidNodes=["a"],
    goodput={"windowsSeconds": [3600]},
    heartbeat={},
    timeouts={},
)


def edges(schema, value):
    """Values on either side of what the schema allows."""
    yield from (None, True, "x", 1.5, [], {})
    for bound in ("minimum", "maximum"):
        yield from (schema[bound] + step for step in (-1, 0, 1) if bound in schema)
    if schema.get("type") == "integer":
        yield from (2**31, 2**63)
    if schema.get("type") == "string":
        yield from ("", "a b", "a\n", *("é" * (schema.get("maxLength", 0) + n) for n in (0, 1)))
    for choice in schema.get("enum", ()):
        yield from (choice, choice.lower())
    if "maxItems" in schema and value:
        yield from (value * (schema["maxItems"] + step) for step in (0, 1))


def variants(schema, value, path):
    """Each is a place and a value for it."""
    yield from ((path, each) for each in edges(schema, value))
    if isinstance(value, list) and value:
        yield from variants(schema.get("items", {}), value[0], (*path, 0))
    elif isinstance(value, dict):
        for field, inner in schema.get("properties", {}).items():
            yield from variants(inner, value.get(field), (*path, field))


def is_valid_here(job, folder):
    (folder / "job.json").write_text(json.dumps(job))
    try:
        reader.load(str(folder / "job.json"))  # As `render` and `run` do.
    except BadInputError:
        return False
    return True


@pytest.mark.alone
@pytest.mark.extra
def test_at_the_edges_of_every_field(cluster, tmp_path):
    cases = {}
    schema = crd.schema()["properties"]["spec"]
    for number, (path, value) in enumerate(variants(schema, FULL["spec"], ("spec",))):
        holder = job = {**copy.deepcopy(FULL), "metadata": {"name": f"case-{number}"}}
        for part in path[:-1]:
            holder = holder[part]
        holder[path[-1]] = value
        cases[f"case-{number}"] = (job, f"{path} = {value!r:.40}")
    text = "\n".join(json.dumps(job) for job, _ in cases.values())
    arguments = ("create", "--dry-run=server", "--namespace=default", "-o", "name", "-f", "-")
    created = cluster.kubectl(*arguments, input=text, check=False).stdout
    accepted = set(re.findall(r"case-\d+", created))

    assert 100 < len(accepted) < len(cases) - 100
    disputed = [
        f"{what}: the API server {'accepts' if name in accepted else 'refuses'} it"
        for name, (job, what) in cases.items()
        if is_valid_here(job, tmp_path) != (name in accepted)
    ]
    assert not disputed, "\n".join(disputed)


@pytest.mark.parametrize("block", BLOCKS)
def test_every_manifest_in_the_docs_applies(cluster, tmp_path, block):
    """A block with no `kind` is a part of a spec."""
    body = yaml.safe_load(BLOCKS[block])
    text = BLOCKS[block] if "kind" in body else json.dumps(manifest(**body))
    rendered = cli.on_file(tmp_path, "render", text)
    assert (rendered.exit_code, rendered.stderr) == (0, "")
    for each in (text, rendered.stdout):
        cluster.kubectl("apply", "--dry-run=server", "--namespace=default", "-f", "-", input=each)
