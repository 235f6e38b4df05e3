import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [page for pattern in ("*.md", "docs/**/*.md", "benchmarks/*.md") for page in sorted(ROOT.glob(pattern))]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_its_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.is_file() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("name", ["task_table.py", "option_table.py"])
def test_a_generated_list_is_current(name):
    script = runpy.run_path(str(ROOT / "scripts" / name))
    assert script["PATH"].read_text(encoding="utf-8") == script["page"](), f"run scripts/{name}"
