"""Writing files whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from downslope.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse a destination that is one of the inputs or has no folder to go in."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if path.exists() and any(os.path.exists(other) and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input and would be overwritten. Choose another name.")


@contextmanager
def written(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Give a draft path beside `path`, which takes its place only if the block succeeds."""
    check_output(path, inputs)
    final = Path(path).resolve()
    if final.exists() and not final.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file. Choose another name.")
    draft = final.with_name(f".downslope-{os.urandom(6).hex()}.part")
    try:
        draft.touch(mode=final.stat().st_mode if final.exists() else 0o666, exist_ok=False)
        yield draft
        draft.replace(final)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Free some space or choose another folder."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()
