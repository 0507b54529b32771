"""Reads a manifest field by field, and knows which fields nobody has read."""

from collections.abc import Iterator
from typing import Any, TypeVar

from gangkeeper_operator.api.base import Json

T = TypeVar("T")
_NAMES = {
    int: "a whole number, without quotes or a unit",
    str: "text",
    bool: "true or false",
    list: "a list",
    dict: "a mapping of fields",
}


class ConversionError(Exception):
    """Where the problem is, and how to mend it."""


class Source:
    def __init__(self, fields: Json, path: str = "") -> None:
        self.path = path
        self._fields = dict(fields)
        self._children: list[Source] = []

    def at(self, field: str) -> str:
        return f"{self.path}.{field}" if self.path else field

    def take(self, field: str, kind: type[T]) -> T | None:
        value = self._fields.pop(field, None)
        if value is not None and type(value) is not kind:
            raise ConversionError(f"{self.at(field)}: write {_NAMES[kind]}")
        return value

    def need(self, field: str, kind: type[T]) -> T:
        if (value := self.take(field, kind)) is None:
            raise ConversionError(f"{self.at(field)}: required; add it")
        return value

    def count(self, field: str, default: int) -> int:
        value = self.take(field, int)
        if value is not None and value < 0:
            raise ConversionError(f"{self.at(field)}: write a number that is not negative")
        return default if value is None else value

    def take_any(self, field: str) -> Any:
        return self._fields.pop(field, None)

    def skip(self, *fields: str) -> None:
        for field in fields:
            self.take_any(field)

    def skip_if(self, field: str, *values: object) -> None:
        """For values that a TrainingJob honours anyway."""
        if self._fields.get(field) in values:
            self.skip(field)

    def has(self, field: str) -> bool:
        return field in self._fields

    def child(self, field: str) -> "Source":
        self._children.append(Source(self.take(field, dict) or {}, self.at(field)))
        return self._children[-1]

    def children(self, field: str) -> list["Source"]:
        found = []
        for index, item in enumerate(self.take(field, list) or []):
            path = f"{self.at(field)}[{index}]"
            if not isinstance(item, dict):
                raise ConversionError(f"{path}: write {_NAMES[dict]}")
            found.append(Source(item, path))
        self._children += found
        return found

    def untaken(self) -> Iterator[str]:
        yield from (
            self.at(field) for field, value in self._fields.items() if value not in ({}, [])
        )
        for child in self._children:
            yield from child.untaken()
