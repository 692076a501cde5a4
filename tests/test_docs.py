"""The examples in the README and the docs run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:python|console)")], ids=lambda p: p.name
)
def test_examples(page, run):
    shutil.copytree(ROOT / "examples", "examples")
    for line, shown in re.findall(
        r"(?m)^\$ downslope (.*)\n([^$]*)", "".join(blocks(page, "console"))
    ):
        status, out, error = run(*shlex.split(line))
        assert status == 0, error
        assert shown in ("", out)
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
