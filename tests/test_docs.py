"""The manual's Python examples run, and its links lead somewhere."""

import re
import shutil
import sys
import types
from pathlib import Path

import pytest

from docs import make_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?!\w+:)([^)#]+)[^)]*\)")


def pages(pattern):
    found = [page for page in PAGES if pattern.search(page.read_text())]
    return pytest.mark.parametrize("page", found, ids=lambda page: str(page.relative_to(ROOT)))


@pages(EXAMPLE)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "scenarios", tmp_path / "scenarios")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, str(page), "exec"), vars(script))


@pages(LINK)
def test_links_lead_somewhere(page):
    assert [
        link for link in LINK.findall(page.read_text()) if not (page.parent / link).exists()
    ] == []


def test_the_reference_is_current():
    written = {page.name: page.read_text("utf-8") for page in make_reference.FOLDER.glob("*.md")}
    assert written == make_reference.pages(), "run `python -m docs.make_reference`"
