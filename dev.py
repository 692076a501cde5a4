"""Set up .venv, then run a task in it. Needs only Python 3.11 or later.

python3 dev.py demo         fit the generated sample table
python3 dev.py test [...]   run the tests; further arguments go to pytest
python3 dev.py lint         run Ruff, mypy and the check on the direction of imports
python3 dev.py bench [...]  time downslope beside its peers; name suites to run only those
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SCRIPTS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "demo": (None, ["downslope fit examples/generated_houses.csv price"]),
    "test": ("test", ["pytest"]),
    "lint": ("lint", ["ruff check .", "ruff format --check .", "mypy", "lint-imports"]),
    "bench": ("benchmark", ["python -m benchmarks"]),
}


def run(program: str, *arguments: str) -> None:
    if status := subprocess.call([SCRIPTS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    group, commands = TASKS[sys.argv[1]]
    if not any(SCRIPTS.glob("pip*")):
        venv.create(SCRIPTS.parent, with_pip=True)
    install = ["python", "-m", "pip", "install", "--quiet"]
    run(*install, "pip>=25.1")  # The first with dependency groups.
    run(*install, "--editable", ".", *(["--group", group] if group else []))
    for command in commands:
        run(*command.split(), *sys.argv[2:])


if __name__ == "__main__":
    main()
