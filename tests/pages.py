"""The examples in the docs: fenced blocks, and indented commands."""

import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALLER = {"--showers": 20, "--events": 40, "--trials": 1}
# `.ci/run` installs and starts the tests, and `tests.cluster` starts dask.
RUN_ELSEWHERE = ("pytest", "conda install", "dask ")


class Example(NamedTuple):
    language: str
    text: str


def examples(page):
    found = re.findall(r"(?m)^```(\w+)\n((?s:.*?))^```|^    (?:uv run (?:--extra \w+ )?)?(\S.*)", page.read_text())
    return [Example(language or "shell", block or command) for language, block, command in found]


def run_example(example, cli):
    text = example.text
    if example.language == "python":
        exec(text, {})
    elif text.startswith("garnet-edge "):
        for option, size in SMALLER.items():
            text = re.sub(rf"{option} \d+", f"{option} {size}", text)
        status, output = cli(*shlex.split(text, comments=True)[1:])
        assert status == 0, output
    elif example.language == "shell" and not text.startswith(RUN_ELSEWHERE):
        subprocess.run(text, shell=True, check=True)
