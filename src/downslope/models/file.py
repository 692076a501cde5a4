"""The model file: versioned JSON with a checksum. docs/model-file.md describes it."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.files import PathLike, written

FORMAT = "downslope-model"
VERSION = 1


def write(
    path: PathLike, result: dict[str, Any], predictor: dict[str, Any], inputs: Iterable[PathLike]
) -> None:
    """`predictor` may hold dataclasses, which are read back as dicts, and arrays."""
    content = json.dumps({"result": result, "predictor": _packed(predictor)}, allow_nan=False)
    top = json.dumps({"format": FORMAT, "version": VERSION, "checksum": _checksum(content)})
    with written(path, inputs) as draft:
        draft.write_text(f"{top[:-1]}, {content[1:]}\n", encoding="ascii")


@contextmanager
def read(path: PathLike) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Whatever goes wrong in making sense of the content is reported as damage."""
    try:
        whole = json.loads(Path(path).read_bytes())
        if whole["format"] != FORMAT:
            raise ValueError(whole["format"])
        if whole["version"] > VERSION:
            raise InputError(
                f"{path} was saved by a newer downslope (format {whole['version']}; this one reads "
                f"up to {VERSION}). Upgrade downslope."
            )
        content = {part: whole[part] for part in ("result", "predictor")}
        if whole["checksum"] != _checksum(json.dumps(content)) or whole["version"] < 1:
            raise ValueError("checksum")
        yield content["result"], _unpacked(content["predictor"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror}. Check its name."
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a downslope model. Use the .model.json file that "
            "downslope wrote, or fit again."
        ) from error


def _checksum(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()


def _packed(value: Any) -> Any:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _packed(item) for key, item in value.items()}
    if isinstance(value, list) and value and is_dataclass(value[0]):
        return list(map(_packed, value))
    if isinstance(value, np.ndarray):
        kind = "<f4" if value.dtype == np.float32 else "<f8"
        content = base64.b64encode(value.astype(kind).tobytes()).decode()
        return {"shape": list(value.shape), "type": kind, "base64": content}
    return value


def _unpacked(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "base64" not in value:
        return {key: _unpacked(item) for key, item in value.items()}
    kind = {"<f4": "<f4", "<f8": "<f8"}[value["type"]]
    return np.frombuffer(base64.b64decode(value["base64"]), kind).reshape(value["shape"])
