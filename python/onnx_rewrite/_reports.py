"""Fills the result classes from the library's JSON, by their annotations."""

from __future__ import annotations

import json
from dataclasses import is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

if TYPE_CHECKING:
    from onnx_rewrite import _native

Result = TypeVar("Result")

_fields_of = cache(get_type_hints)


def read_report(kind: type[Result], views: _native.Views, **more_fields: object) -> Result:
    document, text = views
    return cast("Result", _convert(kind, {**json.loads(document), "_text": text, **more_fields}))


def _convert(kind: Any, value: Any) -> Any:
    if not isinstance(value, (dict, list)):
        return value
    if get_origin(kind) is Union:
        return _convert(get_args(kind)[0], value)
    if isinstance(value, list):
        return [_convert(get_args(kind)[0], item) for item in value]
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: _convert(own, value[name]) for name, own in _fields_of(kind).items()})
    return {key: _convert(get_args(kind)[1], item) for key, item in value.items()}
