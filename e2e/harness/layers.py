"""Built images as OCI blobs, so that a node is sent only the layers that it lacks."""

import json
import tarfile
from collections.abc import Collection
from pathlib import Path
from typing import IO

from e2e.harness import paths

BLOBS = paths.IMAGE_LAYOUT / "blobs" / "sha256"
INDEX = paths.IMAGE_LAYOUT / "index.json"


def keep_pushed_image(index_file: Path, reference: str) -> None:
    """Give the image just pushed its own index, in place of the others in that folder."""
    index = json.loads(INDEX.read_text())
    index["manifests"] = [
        {**index["manifests"][-1], "annotations": {"io.containerd.image.name": reference}}
    ]
    INDEX.write_text(json.dumps(index))
    index_file.parent.mkdir(parents=True, exist_ok=True)
    for earlier in index_file.parent.iterdir():
        earlier.unlink()
    INDEX.rename(index_file)

    needed = {blob for kept in paths.IMAGE_INDEXES.glob("*/*.json") for blob in _blobs(kept)}
    for blob in set(BLOBS.iterdir()) - needed:
        blob.unlink()


def write_archive(index_file: Path, output: IO[bytes], omitted_digests: Collection[str]) -> None:
    with tarfile.open(fileobj=output, mode="w") as archive:
        archive.add(paths.IMAGE_LAYOUT / "oci-layout", "oci-layout")
        archive.add(index_file, "index.json")
        for blob in _blobs(index_file):
            if f"sha256:{blob.name}" not in omitted_digests:
                archive.add(blob, blob.relative_to(paths.IMAGE_LAYOUT))
    output.flush()


def _blobs(index_file: Path) -> set[Path]:
    (descriptor,) = json.loads(index_file.read_text())["manifests"]
    manifest = json.loads(_blob(descriptor).read_text())
    return {_blob(item) for item in (descriptor, manifest["config"], *manifest["layers"])}


def _blob(descriptor: dict[str, str]) -> Path:
    return BLOBS / descriptor["digest"].removeprefix("sha256:")
