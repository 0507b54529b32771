"""Installs the probe in each Python process, then runs the image's own `sitecustomize`."""

import os
import sys

if sys.version_info >= (3, 9):  # noqa: UP036
    try:  # noqa: SIM105 (contextlib is slow to import)
        __import__("gangkeeper.probe").probe.install()
    except Exception:
        pass

_here = os.path.dirname(os.path.abspath(__file__))
_ours = [(_at, _entry) for _at, _entry in enumerate(sys.path) if os.path.abspath(_entry) == _here]
for _at, _entry in reversed(_ours):
    del sys.path[_at]
_self = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    if getattr(_error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _self)
    for _at, _entry in _ours:
        sys.path.insert(_at, _entry)
