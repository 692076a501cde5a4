"""The model file: versioned JSON with a checksum. docs/model-file.md describes it."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.files import PathLike, written
from downslope.models.bands import Bands
from downslope.models.line import Line
from downslope.models.odds import Odds
from downslope.models.predictor import Predictor
from downslope.models.target import Target
from downslope.tables.columns import Column
from downslope.tables.encoding import Category, Encoding, Number
from downslope.tables.transforms import Transform

FORMAT = "downslope-model"
VERSION = 1


def write(
    path: PathLike, result: dict[str, Any], predictor: Predictor, inputs: Iterable[PathLike]
) -> None:
    content = {"result": result, "predictor": _packed(predictor)}
    whole = {"format": FORMAT, "version": VERSION, "checksum": _checksum(content), **content}
    with written(path, inputs) as draft:
        draft.write_text(json.dumps(whole, allow_nan=False) + "\n", encoding="ascii")


@contextmanager
def read(path: PathLike) -> Iterator[tuple[dict[str, Any], Predictor]]:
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
        if whole["checksum"] != _checksum(content) or whole["version"] < 1:
            raise ValueError("checksum")
        yield content["result"], _predictor(content["predictor"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror}. Check its name."
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a downslope model. Use the .model.json file that "
            "`downslope fit` wrote, or fit again."
        ) from error


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _packed(predictor: Predictor) -> dict[str, Any]:
    rule = {field.name: getattr(predictor.rule, field.name) for field in fields(predictor.rule)}
    del rule["design"]  # The encoding gives it.
    return {
        "target": asdict(predictor.target),
        "encoding": asdict(predictor.encoding),
        "rule": {name: _packed_value(value) for name, value in rule.items()},
        "columns": list(map(asdict, predictor.columns.values())),
        "weights": predictor.weights,
        "counts": predictor.counts,
    }


def _packed_value(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        content = base64.b64encode(value.astype("<f8").tobytes()).decode()
        return {"shape": list(value.shape), "float64": content}
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value


def _predictor(packed: dict[str, Any]) -> Predictor:
    inputs: list[Number | Category] = [
        Category(**column)
        if "levels" in column
        else Number(**column | {"transform": Transform(**column["transform"])})
        for column in packed["encoding"]["inputs"]
    ]
    encoding = Encoding(**packed["encoding"] | {"inputs": inputs})
    rule = {name: _unpacked_value(value, encoding) for name, value in packed["rule"].items()}
    return Predictor(
        target=Target(**packed["target"]),
        encoding=encoding,
        rule=(Odds if packed["target"]["classes"] else Line)(encoding.design, **rule),
        columns={column["name"]: Column(**column) for column in packed["columns"]},
        weights=packed["weights"],
        counts=packed["counts"],
    )


def _unpacked_value(value: Any, encoding: Encoding) -> Any:
    if not isinstance(value, dict):
        return value
    if "float64" not in value:
        return Bands(**value)
    shape = (encoding.design.size, *value["shape"][1:])
    return np.frombuffer(base64.b64decode(value["float64"]), "<f8").reshape(shape)
