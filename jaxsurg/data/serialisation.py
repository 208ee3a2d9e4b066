"""Records as JSON, for other hosts and for prepared datasets. Unlike a pickle, reading it back runs no code."""

import base64
import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.storage import on_bucket


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": [base64.b64encode(value.tobytes()).decode(), value.dtype.str, value.shape]}
    if isinstance(value, Path) or on_bucket(value):
        return {"path": str(value)}
    if dataclasses.is_dataclass(value):
        return {type(value).__name__: {f.name: _encode(getattr(value, f.name)) for f in dataclasses.fields(value)}}
    if isinstance(value, dict):
        return {"dict": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple | set):
        return {type(value).__name__: [_encode(item) for item in value]}
    return None if callable(value) else value


def dumps(value: Any) -> str:
    """Takes JSON's values, tuples, sets, arrays, paths and dataclasses. Functions are dropped."""
    return json.dumps(_encode(value))


def loads(text: str, kinds: Iterable[type] = ()) -> Any:
    """`kinds` are the dataclasses that may occur. Paths come back as names, which need not exist here."""
    classes = {kind.__name__: kind for kind in kinds}
    containers = {"list": list, "tuple": tuple, "set": set}

    def decode(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        match tag:
            case "array":
                return np.frombuffer(base64.b64decode(content[0]), content[1]).reshape(content[2])
            case "path":
                return Path(content)
            case "dict":
                return {decode(key): decode(item) for key, item in content}
            case _ if tag in containers:
                return containers[tag](map(decode, content))
        return classes[tag](**{name: decode(item) for name, item in content.items()})

    return decode(json.loads(text))
