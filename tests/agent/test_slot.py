"""The shared memory between a probe and the launcher."""

import ast
import os
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import gangkeeper
from gangkeeper import slot


def test_a_half_written_document_is_not_believed(tmp_path):
    writer = slot.Writer(str(tmp_path / str(os.getpid())))
    writer.cells[slot.STEPS] = 7
    writer.publish({"rank": 3})
    data = (tmp_path / str(os.getpid())).read_bytes()
    cells, document = slot.parse(data)
    assert (cells[slot.STEPS], document) == (7, {"rank": 3})
    assert slot.parse(data.replace(b'"rank":3', b'"rank":4')) == (cells, None)


@settings(derandomize=True, deadline=None)
@given(st.binary(max_size=300))
def test_garbage_gives_nothing_or_sane_numbers(data):
    contents = slot.parse(data)
    assert contents is None or all(0 <= cell < 2**53 for cell in contents[0])


def test_what_enters_the_users_image_needs_only_the_standard_library_of_python_39():
    imported = set()
    for path in Path(gangkeeper.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    assert imported - sys.stdlib_module_names == {"gangkeeper"}
