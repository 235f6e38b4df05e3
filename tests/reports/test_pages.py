import csv
import shutil
from pathlib import Path

import pytest

import making
from harness import scored

HOSTILE = '</script><script>window.hacked = 1</script><img src=x onerror="window.hacked = 1"> | **b** \x1b[31m[red]'
LONG = "https://example.com/" + "长" * 3000 + "\u2028 end"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "red.png").write_bytes(making.png())
    categories = ["=1+1", "中文", HOSTILE]
    rows = [
        {"question": f"Question {n}", "answer": "good", "category": categories[n % 3], "image": "red.png"}
        for n in range(90)
    ]
    replies = {n: ("good", "bad", "good", "good", "")[n % 5] for n in range(90)} | {1: HOSTILE, 6: LONG}
    scored(making.jsonl(tmp_path / "q.jsonl", rows), replies, tmp_path / "run")
    return tmp_path / "run"


def test_text_stays_text(run, cli):
    assert making.read_jsonl(run / "samples/q.jsonl")[6]["response"] == LONG
    assert (run / "scores.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (run / "scores.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["category"]: row for row in csv.DictReader(file)}
    assert {"'=1+1", "中文"} < rows.keys() and (rows[""]["value"], rows[""]["unit"]) == ("60.0", "percent")
    markdown = (run / "report.md").read_text(encoding="utf-8")
    assert "<script" not in markdown and r"\| \*\*b\*\*" in markdown
    shown = cli("report", run).out
    assert "\x1b" not in shown and "[red]" in shown.replace("\n", "").replace(" ", "")


def test_the_item_browser(run, tmp_path, cli):
    playwright, chromium = pytest.importorskip("playwright.sync_api"), shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on the PATH")
    scored(tmp_path / "q.jsonl", dict.fromkeys(range(90), "good"), tmp_path / "other")
    marked = dict.fromkeys(range(89), '😀 It is good. <img src=x onerror="window.hacked = 1">') | {89: ""}
    scored(tmp_path / "q.jsonl", marked, tmp_path / "marked", metric="match")
    cli("compare", run, "other", "--out", "both")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 390, "height": 800}, offline=True
        )
        errors = []
        page.on("pageerror", errors.append)
        page.goto((run / "report.html").as_uri())
        assert (page.inner_text("#found"), page.locator(".item").count()) == ("90 of 90 items", 30)
        page.click("#more")
        assert (
            page.locator(".item").count() == 60
            and page.locator(".item img").first.evaluate("image => image.naturalWidth") == 40
        )
        for verdict, count in (("right", 54), ("unparsed", 18), ("wrong", 18)):
            page.select_option("[name=verdict]", verdict)
            assert page.inner_text("#found") == f"{count} of 90 items"
        page.select_option("[name=category]", "category: 中文")
        assert page.inner_text("#found") == "6 of 90 items"
        page.fill("[name=search]", "HACKED")
        assert page.locator(".item").count() == 1 and "<script>window.hacked = 1</script>" in page.inner_text(".item")
        page.goto((tmp_path / "marked/report.html").as_uri())
        assert page.inner_text("mark") == "good" and "😀 It is good. <img" in page.inner_text(".item")
        page.select_option("[name=verdict]", "unparsed: empty")
        assert page.inner_text("#found") == "1 of 90 items"
        for file in (None, Path("both/comparison.html").resolve()):
            if file:
                page.goto(file.as_uri())
            assert page.evaluate("window.hacked") is None and not errors
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
