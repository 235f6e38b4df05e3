import csv
import re
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest
from PIL import Image

import vlmeval
from vlmeval import catalog
from vlmeval.analysis.comparison import compare
from vlmeval.reports import formatting, item_browser
from vlmeval.runs.selection import select
from vlmeval.settings import Settings

import making
from comparing import first, page_of, run_of, swept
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
    shown = cli("report", run, "--verbose").out
    assert "\x1b" not in shown and "[red]" in shown.replace("\n", "").replace(" ", "")


@pytest.fixture(scope="module")
def browser():
    playwright, chromium = pytest.importorskip("playwright.sync_api"), shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Opens a file on a phone. No page may raise an error, run a reply, or be wider than the screen."""
    pages, errors = [], []

    def open_page(file, **options):
        pages.append(browser.new_page(viewport={"width": 390, "height": 800}, offline=True, **options))
        pages[-1].on("pageerror", errors.append)
        pages[-1].goto(Path(file).resolve().as_uri())
        return pages[-1]

    yield open_page
    for page in pages:
        assert page.evaluate("window.hacked") is None and not errors
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.close()


def options_of(page, name):
    return page.locator(f"[name={name}] option").all_inner_texts()


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_filters_count_what_the_samples_hold(run, opened):
    lines = making.read_jsonl(run / "samples/q.jsonl")
    right = sum(line["scores"]["exact_match"] == 1 for line in lines)
    unparsed = sum(line["status"] == "unparsed" for line in lines)
    page = opened(run / "report.html")
    assert (page.inner_text("#found"), page.locator(".item").count()) == ("90 of 90 items", 30)
    page.click("#more")
    assert page.locator(".item").count() == 60
    for verdict, count in (("right", right), ("unparsed", unparsed), ("wrong", 90 - right)):
        assert f"{verdict} ({count})" in options_of(page, "verdict")
        page.select_option("[name=verdict]", verdict)
        assert page.inner_text("#found") == f"{count} of 90 items"
    page.select_option("[name=category]", "category: 中文")
    assert page.inner_text("#found") == "12 of 90 items" and "wrong (12)" in options_of(page, "verdict")
    page.fill("[name=search]", "HACKED ")
    assert page.locator(".item").count() == 1 and "<script>window.hacked = 1</script>" in page.inner_text(".item")


def test_the_filtered_items_are_saved_as_csv(run, opened):
    page = opened(run / "report.html")
    page.select_option("[name=verdict]", "right")
    page.select_option("[name=category]", "category: 中文")
    rows = saved(page)
    assert [row["id"] for row in rows] == [str(n) for n in range(1, 90, 3) if n % 5 in (0, 2, 3)]
    assert {(row["categories"], row["reply"]) for row in rows} == {("category: 中文", "good")}


def test_a_picture_is_enlarged_and_a_missing_one_is_noted(run, opened, cli):
    page = opened(run / "report.html")
    page.locator(".item img").first.click()
    assert page.locator("#enlarged img").bounding_box()["width"] > 300
    page.click("#enlarged")
    page.focus("#save")
    page.keyboard.press("Tab")
    for closing in ("Escape", "Enter", "Space"):  # Each leaves the focus on the picture.
        page.keyboard.press("Enter")
        assert page.is_visible("#enlarged")
        page.keyboard.press(closing)
        assert not page.is_visible("#enlarged")
    for picture in (run / "journal/pictures").iterdir():
        picture.unlink()
    cli("report", run)
    assert "does not hold" in opened(run / "report.html").inner_text(".item")


def test_what_was_read_is_marked(run, opened):
    marked = dict.fromkeys(range(89), '😀 It is good. <img src=x onerror="window.hacked = 1">') | {89: ""}
    scored(Path("q.jsonl"), marked, Path("marked"), metric="match")
    page = opened("marked/report.html")
    assert page.inner_text("mark") == "good" and "😀 It is good. <img" in page.inner_text(".item")
    page.select_option("[name=verdict]", "unparsed: empty")
    assert page.inner_text("#found") == "1 of 90 items"


def test_a_page_opens_in_the_browsers_language_and_switches(run, opened):
    page = opened(run / "report.html", locale="zh-CN")
    assert "95% 置信区间" in page.inner_text("main") and "interval" not in page.inner_text("main")
    assert page.inner_text("#found") == "筛选出 90 题，共 90 题"
    page.click("#language")
    assert "95% interval" in page.inner_text("main") and "区间" not in page.inner_text("main")
    assert page.inner_text("#found") == "90 of 90 items"


def test_a_page_made_in_chinese_opens_so_and_a_reload_keeps_what_was_chosen(run, opened, cli):
    cli("report", run, "--lang", "zh")
    page = opened(run / "report.html", locale="en-US")
    assert page.inner_text("#found") == "筛选出 90 题，共 90 题"
    page.click("#language")
    page.select_option("[name=verdict]", "wrong")
    page.select_option("[name=category]", "category: 中文")
    page.fill("[name=search]", "hacked")
    page.reload()
    assert page.inner_text("#found") == "1 of 90 items"
    chosen = [page.input_value(f"[name={name}]") for name in ("verdict", "category", "search")]
    assert chosen == ["wrong", "category: 中文", "hacked"]
    page.click("text=See the items")
    assert page.inner_text("#found") == "90 of 90 items" and page.input_value("[name=search]") == ""


def test_losses_are_sorted_and_saved_and_a_part_of_them_holds_the_extremes(llm, opened, monkeypatch):
    monkeypatch.setattr(item_browser, "MAX_ITEMS", 6)
    monkeypatch.setattr(item_browser, "_EXTREMES", 2)
    rows = [{"text": f"{n}: {'word ' * n}"} for n in range(20)]
    vlmeval.evaluate(llm, making.jsonl(Path("t.jsonl"), rows), out="run")
    lines = making.read_jsonl("run/samples/t.jsonl")
    losses = {line["id"]: -line["scores"]["loglikelihood"] / line["scores"]["tokens"] for line in lines}
    ranked = sorted(losses, key=losses.get)
    page = opened("run/report.html")
    assert "6 of 20 items" in page.inner_text("#held")
    page.select_option("[name=order]", label="Lowest loss first")
    assert f"loss {losses[ranked[0]]:.3f}" in page.inner_text(".item")
    page.select_option("[name=order]", label="Highest loss first")
    page.reload()
    rows = saved(page)
    assert [row["id"] for row in rows[:2] + rows[-2:]] == (ranked[:2] + ranked[-2:])[::-1]
    assert [float(row["loss"]) for row in rows] == pytest.approx([losses[row["id"]] for row in rows], rel=1e-5)


def test_captions_sort_by_their_headline_and_show_as_moved(opened, monkeypatch):
    monkeypatch.setenv("PATH", "")  # METEOR's Java is slow to start.
    things = ["dog", "cat", "bus"]
    file = making.jsonl(Path("q.jsonl"), [{"question": "Describe.", "answer": thing} for thing in things])
    for name, replies in (("old", ["dog", "x", "y"]), ("new", [HOSTILE, "y", "bus"])):
        scored(file, dict(enumerate(replies)), Path(name), metric="caption")
    page = opened("new/report.html")
    page.select_option("[name=order]", label="Highest net_recall first")
    assert "2 · net_recall 100.0%" in page.inner_text(".item")
    page = opened(page_of(compare([Path("old"), Path("new")])))
    assert options_of(page, "verdict") == ["All (2)", "fell (1)", "rose (1)"]
    page.select_option("[name=order]", label="Largest fall first")
    assert "net_recall 100.0% → 0.0% (-100.0)" in page.inner_text(".item")
    assert [row["net_recall_difference_percent"] for row in saved(page)] == ["-100", "100"]


def test_a_collapse_is_not_green_and_the_items_that_a_step_broke_are_listed(opened):
    page = opened(page_of(swept(0, 40, 6, 20)))
    assert "50.0% at step400 against 100.0% at step200" in page.inner_text(".highlights li")
    tags = page.locator(".in-en td .tag")
    assert tags.all_inner_texts() == ["better", "worse", "below the best"]
    assert [one.get_attribute("class") for one in tags.all()] == ["tag better", "tag worse", "tag worse"]
    assert not page.locator("details", has_text="step300 against step100").count()
    page.locator("details", has_text="step300 against step200").get_by_text("Only the broken").click()
    assert [row["id"] for row in saved(page)] == [str(n) for n in range(6, 40)]


def test_a_printed_comparison_keeps_every_column(opened):
    if not shutil.which("pdftotext"):
        pytest.skip("poppler's pdftotext is not on the PATH")
    runs = [run_of(f"run{at}", q=first(count)) for at, count in enumerate((4, 30, 35))]
    compared = compare(runs * 2, labels=[f"full_sft_768_warmup_longer_lr5e4_{at}" for at in range(6)])
    tasks = {f"a_rather_long_name_of_task_{at}": compared.tasks["q"] for at in range(10)}
    page = opened(page_of(msgspec.structs.replace(compared, tasks=tasks)))
    page.pdf(path="page.pdf", format="A4", page_ranges="1-4")
    text = subprocess.run(["pdftotext", "page.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert text.count("4.0 to 23.1") == 10 * 2  # Wilson's interval for 4 of 40, which only the table of scores has.


def test_a_comparison_browses_every_flipped_item(run, opened, cli):
    scored(Path("q.jsonl"), dict.fromkeys(range(90), "good") | {0: "bad"}, Path("other"))
    cli("compare", run, "other", "--out", "both")
    page = opened("both/comparison.html")
    assert options_of(page, "verdict") == ["All (37)", "broken (1)", "fixed (36)"]
    page.select_option("[name=category]", "category: 中文")
    assert page.inner_text("#found") == "12 of 37 items"


@pytest.fixture
def ranked(llm):
    """Two tasks. The first has so many subjects that their table is folded."""
    subjects = ["high_school_physics", *(f"subject_{letter}{other}" for letter in "abcde" for other in "uvwxyz")]
    choices = ["x", "a far longer and so far less likely choice"]
    rows = [{"question": f"Q{n}", "choices": choices, "answer": "x", "category": subjects[n % 31]} for n in range(62)]
    vlmeval.evaluate(llm, [making.jsonl(Path("exam.jsonl"), rows), making.choice_questions(Path())], out="ranked")
    return Path("ranked/report.html")


def test_every_fill_lies_inside_its_track(ranked, opened):
    page = opened(ranked)
    boxes = page.eval_on_selector_all(
        ".fill", "fills => fills.map(fill => [fill, fill.parentNode].map(one => one.getBoundingClientRect().toJSON()))"
    )
    drawn = [(fill, track) for fill, track in boxes if track["width"]]
    assert len(drawn) > 60
    assert all(track["left"] - 1 <= fill["left"] and fill["right"] <= track["right"] + 1 for fill, track in drawn)
    share = page.locator(".share").first
    assert share.inner_text() == "100.0%" and share.bounding_box()["height"] < 25
    assert share.bounding_box()["x"] >= page.locator(".choice .fill").first.evaluate(
        "f => f.getBoundingClientRect().right"
    )


def test_search_takes_words_and_back_keeps_the_list_with_its_filters(ranked, opened):
    page = opened(ranked)
    page.fill("[name=search]", "high school physics ")
    assert page.inner_text("#found") == "2 of 62 items"
    page.fill("[name=search]", "")
    page.select_option("[name=task]", "choices")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_timeout(100)
    total = {"exam": 62, "choices": 7}[page.input_value("[name=task]")]
    assert page.inner_text("#found") == f"{total} of {total} items"


def test_our_categories_follow_the_pages_language_and_are_found_in_either(opened):
    samples = select(catalog.registered()["builtin-scenes"], Settings(limit=14)).samples
    scored("builtin-scenes", {sample.id: "yes" for sample in samples}, Path("run"), limit=14)
    page = opened("run/report.html")
    page.select_option("[name=category]", "skill: spatial")
    page.click("#language")
    assert page.inner_text("[name=category] option:checked") == "能力：空间关系 (2)"
    assert "能力：空间关系" in page.inner_text(".item") and "spatial" not in page.inner_text("body")
    page.select_option("[name=category]", "")
    for word in ("计数", "counting"):
        page.fill("[name=search]", word)
        assert page.locator(".item").count() == 2


def test_a_printed_page_keeps_its_bars_and_categories(ranked, opened):
    if not shutil.which("pdftotext"):
        pytest.skip("poppler's pdftotext is not on the PATH")
    opened(ranked).pdf(path="page.pdf")  # Without backgrounds, as a browser prints by default.
    text = subprocess.run(["pdftotext", "page.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert text.count("subject_") >= 30 and "Q17" not in text
    subprocess.run(["pdftoppm", "-png", "-r", "60", "-singlefile", "page.pdf", "page"], check=True)
    colours = {colour: count for count, colour in Image.open("page.png").convert("RGB").getcolors(1 << 20)}
    assert colours.get((0xC5, 0xCA, 0xD3), 0) > 1000  # The fill of a score that does not beat its baseline.


def test_a_wide_table_says_that_it_scrolls(run, opened, cli):
    for name in "abcd":
        shutil.copy("q.jsonl", f"task_{name}.jsonl")
        scored(Path(f"task_{name}.jsonl"), dict.fromkeys(range(90), "good"), Path(name))
    cli("compare", run, run, *"abcd", "--out", "all")
    page = opened("all/comparison.html")
    assert "Scroll sideways" in page.inner_text("main")
    page.set_viewport_size({"width": 1200, "height": 800})
    page.wait_for_function("() => !document.querySelector('main').innerText.includes('Scroll sideways')")
    page.set_viewport_size({"width": 390, "height": 800})


def test_the_first_screen_names_categories_and_no_report_holds_a_local_path(llm, ranked):
    rows = [{"question": f"{n}?", "answer": f"w{n}", "category": ("easy", "hard")[n % 2]} for n in range(40)]
    scored(making.jsonl(Path("q.jsonl"), rows), {n: "?" if n % 2 else f"w{n}" for n in range(40)}, Path("run"))
    overview = Path("run/report.html").read_text(encoding="utf-8").partition("<h2>")[0]
    assert "Weakest: hard (0.0%). Strongest: easy (100.0%)." in overview
    for report in (ranked, ranked.with_suffix(".md")):
        text = report.read_text(encoding="utf-8")
        assert llm.parents[1].name not in text and Path.cwd().name not in text


def test_a_category_that_a_rule_knows_by_heart_is_not_called_weak_if_it_scores_well():
    rows = [{"question": f"{n}?", "answer": "cat", "category": "same"} for n in range(20)]
    rows += [{"question": f"{n}!", "answer": f"w{n}", "category": "varied"} for n in range(20)]
    scored(making.jsonl(Path("q.jsonl"), rows), {n: "cat" if n < 18 else "dog" for n in range(40)}, Path("run"))
    assert "Weakest: varied (0.0%). At the top, but" in Path("run/report.md").read_text(encoding="utf-8")


def test_the_first_screen_goes_by_match_where_replies_are_sentences():
    rows = [{"question": f"{n}?", "answer": f"w{n}", "category": ("easy", "hard")[n % 2]} for n in range(40)]
    replies = {n: "?" if n % 2 else f"It is w{n}." for n in range(40)}
    scored(making.jsonl(Path("q.jsonl"), rows), replies, Path("run"))
    assert "Strongest: easy (100.0%)" in Path("run/report.md").read_text(encoding="utf-8")


def test_a_shared_command_loses_only_its_folders():
    command = "vlmeval run '/home/li/论文 (最终)/a.pth' piqa ../../li/q.csv --lora=/x/y.pth --out runs/a"
    shown = "vlmeval run …/a.pth piqa …/q.csv --lora=…/y.pth --out runs/a"
    assert formatting.without_folders(formatting.shareable_command(command)) == shown
    assert formatting.without_folders("/home/my work (2)/a.png and /tmp/b.png") == "…/a.png and …/b.png"


def test_numbered_categories_are_in_their_order():
    rows = [{"question": f"{n}?", "answer": "a", "category": f"level {level}"} for n, level in enumerate([2, 10, 1])]
    scored(making.jsonl(Path("q.jsonl"), rows), {0: "b", 1: "a", 2: "a"}, Path("run"))
    assert re.findall(r"\| level (\d+)", Path("run/report.md").read_text(encoding="utf-8")) == ["1", "2", "10"]


def test_each_false_mention_is_marked(opened, tmp_path):
    file = making.jsonl(tmp_path / "q.jsonl", [{"question": "?", "objects": ["dog"]}])
    reply = f"🙂一只猫，{HOSTILE}一只狗和 a Bus"
    scored(file, {0: reply}, tmp_path / "run", metric="chair", objects="coco")
    page = opened(tmp_path / "run/report.html")
    assert page.locator("mark.made-up").all_inner_texts() == ["猫", "Bus"]
    assert page.locator(".item .line .text").first.text_content() == reply
