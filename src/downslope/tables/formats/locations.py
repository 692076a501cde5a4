"""Finding files, on a disk or in an object store. Credentials never reach a message."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from downslope.errors import InputError
from downslope.files import TABLE_ENDING, is_url

_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss")
_OUR_OUTPUT = re.compile(r".*\.(clusters|sources)\.(csv|parquet)")


def find_paths(pattern: str) -> list[Path]:
    """A file, the tables in a folder, or what a glob matches. A URL gives look-alikes of `Path`."""
    if is_url(pattern):
        with reachable(pattern):
            found = _in_store(pattern)
    elif os.path.isdir(path := Path(os.path.expanduser(pattern))):
        found = _tables_in(path)
    elif pattern == "-" or os.path.exists(path):
        found = [path]
    else:
        found = sorted(filter(Path.is_file, map(Path, glob.glob(str(path), recursive=True))))
    if not found:
        raise InputError(f"There is no table at {pattern}. Check the name and the current folder.")
    return found


@contextmanager
def reachable(name: str) -> Iterator[None]:
    """A store's own errors can quote keys and signed URLs, so only their kind is passed on."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if not is_url(name):
            raise
        raise InputError(
            f"Cannot read {name} ({type(error).__name__}). Check that it is a whole table, and "
            "the endpoint and credentials in the environment."
        ) from None


def require_visible(path: Path, size: int) -> None:
    """Run on a worker, which may not have the same files."""
    with reachable(str(path)):
        if not path.is_file() or path.stat().st_size != size:
            raise InputError(
                f"A worker cannot see {path}, or has another file there. Put it in a folder that "
                "all workers share, under the same name, or in an object store."
            )


def _in_store(url: str) -> list[Path]:
    scheme, rest = url.split("://", 1)
    if re.match(r"[^/]*:.*@", rest) or re.search(r"\?.*=", rest):
        raise InputError("A URL must not hold credentials. Put them in the environment.")
    if scheme not in _STORES:
        raise InputError(f"Cannot read {scheme}:// URLs. Download the file, or use s3, gs or az.")
    try:
        from upath import UPath

        top, pattern = re.fullmatch(r"(.*?)(?:/([^/]*[*?\[].*))?", url).groups()  # type: ignore[union-attr]
        path: Any = UPath(top, use_listings_cache=False)
        if pattern:
            return sorted(file for file in path.glob(pattern) if file.is_file())
        return [path] if path.is_file() else _tables_in(path)
    except ImportError as error:
        raise InputError(
            "URLs need downslope's extra s3: in its folder, run pip install '.[s3]'. "
            "For gs:// add gcsfs, and for az:// adlfs."
        ) from error


def _tables_in(folder: Path) -> list[Path]:
    found = [
        file
        for file in sorted(folder.rglob("*"))
        if TABLE_ENDING.search(file.name)
        and not _OUR_OUTPUT.fullmatch(file.name)
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
        and file.is_file()
    ]
    # Beside tables in another format, a .txt file is a README.
    return [file for file in found if file.suffix.lower() != ".txt"] or found
