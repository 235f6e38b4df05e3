"""Everything that a report says has its Chinese, with the same arguments, and no translation is left over."""

import ast
import re
import string
from pathlib import Path
from typing import get_args

import jinja2

import vlmeval
from vlmeval import Task, catalog, notices
from vlmeval.analysis import pairwise_judging
from vlmeval.controls import CONTROLS
from vlmeval.data.user_files import roles
from vlmeval.languages import retold, speaking, translations
from vlmeval.reports import explanations, highlights, item_browser
from vlmeval.scoring.registry import NAMED
from vlmeval.scoring.sampling import with_samples
from vlmeval.store.outputs import Verdict

import making

PACKAGE = Path(vlmeval.__file__).parent
CHINESE = translations("zh")
TASKS = [task for task in catalog.registered().values() if isinstance(task, Task) and not task.part_of]
SCORERS = [*NAMED.values(), *(task.scorer for task in TASKS), with_samples(NAMED["match"], 5, verified=True)]
METRICS = [metric for scorer in SCORERS for metric in scorer.metrics]


def in_the_code():
    for file in PACKAGE.rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(call, ast.Call) and ast.unparse(call.func) in ("tr", "english"):
                yield from (text.value for text in call.args[:1] if isinstance(text, ast.Constant))
    for file in PACKAGE.rglob("*.html"):
        for call in jinja2.Environment().parse(file.read_text(encoding="utf-8")).find_all(jinja2.nodes.Call):
            if getattr(call.node, "name", "") == "tr":
                yield call.args[0].value


def stored_in_english():
    yield from (*item_browser.WORDS, *explanations.EXPLANATIONS.values(), *highlights.ON_THE_PICTURE.values())
    yield from (*get_args(Verdict), *get_args(Task.__annotations__["method"]), "predictions", "prediction", "failed")
    yield from (
        "pictures",
        "groups",
        "clean",
        "flagged",
        "system message",
        "tool calls",
        "reasoning",
        "spaces between words",
    )
    yield from (*roles.ROLES, roles.UNUSED, *(metric.name.replace("_", " ") for metric in pairwise_judging._FAULTS))
    yield from (metric.needs for metric in METRICS if metric.needs)
    for control in CONTROLS.values():
        yield from (control.name, control.label, control.evidence, control.question)
    for task in TASKS:
        yield from (task.summary, *task.notes)


def arguments(text):
    return {name for _, name, _, _ in string.Formatter().parse(text) if name}


def test_every_text_is_translated():
    assert CHINESE["texts"].keys() == {*in_the_code(), *stored_in_english()}
    assert [text for text, chinese in CHINESE["texts"].items() if arguments(text) != arguments(chinese)] == []


def test_every_notice_is_translated():
    assert {code: arguments(text) for code, text in CHINESE["notices"].items()} == {
        code: arguments(text) for code, text in notices.WORDING.items()
    }


def test_the_script_says_only_what_it_is_given():
    scripts = "".join(file.read_text(encoding="utf-8") for file in (PACKAGE / "reports/templates").iterdir())
    assert set(re.findall(r'(?:\bsay\(|\bline\(|data-say=)"([^"]+)"', scripts)) <= set(item_browser.WORDS)


def test_every_metric_is_explained():
    names = [metric.name for metric in METRICS if not metric.name.startswith("followed_")]  # Those share one line.
    assert [name for name in names if not explanations.explain(name)] == []


def test_an_old_folders_sentences_are_translated_too():
    with speaking("zh"):
        assert retold("Predictions for 1 ids that the task does not have were left out: 9.").endswith("：9。")
        assert retold("A note of someone else's {own}.") == "A note of someone else's {own}."


def test_results_are_chinese_and_files_for_programs_stay_english(cli, vlm, monkeypatch):
    command = ["run", vlm, "builtin-ranked", "--limit", 14, "--blind", "--out"]
    outcome = cli(*command, "zh", "--lang", "zh")
    cli(*command, "en")
    for text in (outcome.out, Path("zh/report.md").read_text(encoding="utf-8")):
        assert "95% 置信区间" in text and not re.search(r"\b(the|is|of|and|items|baseline)\b", text)
    assert Path("zh/scores.csv").read_bytes() == Path("en/scores.csv").read_bytes()
    assert not re.search("[一-鿿]", Path("zh/results.json").read_text(encoding="utf-8"))
    monkeypatch.setenv("VLMEVAL_LANG", "zh_CN.UTF-8")
    assert (
        "未发现差异" in cli("compare", "zh", "en").out
        and "no detectable" in cli("compare", "zh", "en", "--lang", "en").out
    )
    monkeypatch.setenv("VLMEVAL_LANG", "fr")
    assert "VLMEVAL_LANG must be en or zh" in cli("report", "en").said


def test_chinese_text_has_no_word_perplexity(llm):
    file = making.jsonl(Path("t.jsonl"), [{"text": f"这是第{n}篇没有空格的文章。"} for n in range(3)])
    metrics = vlmeval.evaluate(llm, file).tasks["t"]["metrics"]
    assert metrics["word_perplexity"]["value"] is None and metrics["bits_per_byte"]["value"] > 0
