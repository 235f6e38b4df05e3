"""Everything that a report says has its Chinese, with the same arguments, and no translation is left over."""

import ast
import collections
import re
import string
from pathlib import Path
from typing import get_args

import jinja2
import jinja2.ext
import msgspec
import pytest
import typer

import text_tasks
import vision_tasks
import vlmeval
from vlmeval import Sample, Shots, Task, catalog, notices, scorer
from vlmeval.cli import commands
from vlmeval.controls import CONTROLS
from vlmeval.data.user_files import roles
from vlmeval.languages import speaking, tr, translations
from vlmeval.options import GROUPS, scopes
from vlmeval.reports import changes, highlights, item_browser
from vlmeval.scoring.registry import NAMED, description
from vlmeval.scoring.replies import REPLIES
from vlmeval.scoring.sampling import with_samples
from vlmeval.store.outputs import Verdict

import making
from serving import chat_server

CHINESE = translations("zh")
PACKAGES = [Path(package.__file__).parent for package in (vlmeval, text_tasks, vision_tasks)]
TEMPLATES = PACKAGES[0] / "reports/templates"
TASKS = [task for task in catalog.registered().values() if isinstance(task, Task) and not task.part_of]
SAMPLED = [with_samples(one, 5, verified=True) for one in (NAMED["match"], catalog.registered()["humaneval"].scorer)]
SCORERS = [*NAMED.values(), *(task.scorer for task in TASKS), *SAMPLED, NAMED["match"].with_groups("pairs"), REPLIES]
METRICS = [metric for scoring in SCORERS for metric in scoring.metrics]


@pytest.fixture(scope="module")
def source():
    """Every node of every module."""
    files = [file for package in PACKAGES for file in package.rglob("*.py")]
    return [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]


def in_templates():
    for file in TEMPLATES.glob("*.html"):
        template = jinja2.Environment().parse(file.read_text(encoding="utf-8"))
        for _, _, texts in jinja2.ext.extract_from_ast(template, ["tr"], babel_style=False):
            yield from texts


def in_records():
    for task in TASKS:
        yield from (task.summary, *task.notes)
    yield from (needs for metric in METRICS for needs in (metric.needs, metric.needs_language))
    yield from map(description, METRICS)
    for control in CONTROLS.values():
        yield from (control.name, control.label, control.evidence, control.question, control.needs)
    yield from (kind.wording for kind in notices.KINDS.values() if kind is not notices.TEXT)
    yield from (*notices.BASELINE_RULES.values(), *highlights.ON_THE_PICTURE.values(), *item_browser.WORDS)
    yield from (case.value for case in scopes.Case)
    yield from (tasks.description for tasks in vars(scopes).values() if isinstance(tasks, scopes.Tasks))
    yield from (*catalog.by_topic(), *(group.heading for group in GROUPS), *get_args(Shots.__annotations__["draw"]))
    program = typer.main.get_command(commands.app)
    for command in (program, *program.commands.values()):
        yield from (command.help, *(parameter.help for parameter in command.params))
    yield from highlights.ON_THE_BASELINE.values()
    yield "date"  # Among the facts of a page.
    yield from changes.ON_THE_RUNS.values()
    yield from (*roles.ROLES, *get_args(Verdict), *get_args(Task.__annotations__["method"]))


def fields(text):
    return {(name, conversion) for _, name, _, conversion in string.Formatter().parse(text) if name}


def worded(source):
    """The calls that take a text of ours first."""
    names = {"tr", "Check", "Remedy", "with_columns", "Place", "TranslatedError"}
    classes = [node for node in source if isinstance(node, ast.ClassDef)]
    while derived := {node.name for node in classes if names & set(map(ast.unparse, node.bases))} - names:
        names |= derived
    calls = [node for node in source if isinstance(node, ast.Call) and node.args]
    return [call for call in calls if ast.unparse(call.func).rpartition(".")[2] in names]


def alternatives(node):
    return [*alternatives(node.body), *alternatives(node.orelse)] if isinstance(node, ast.IfExp) else [node]


def test_a_text_is_given_its_arguments_and_is_not_filled_in_before_it_is_looked_up(source):
    """A refusal may arise only on a bad day, which no test has."""
    faults = []
    for call in worded(source):
        given = {keyword.arg for keyword in call.keywords}
        for text in alternatives(call.args[0]):
            if isinstance(text, ast.JoinedStr):
                fixed = " ".join(part.value for part in text.values if isinstance(part, ast.Constant))
                faults += [ast.unparse(call)] if re.search(r"(?<![\w-])[a-z]{2,}", fixed) else []
            elif isinstance(text, ast.Constant) and given and None not in given:
                faults += [ast.unparse(call)] if {name for name, _ in fields(text.value)} - given else []
    assert faults == []


def test_no_text_is_translated_twice():
    files = (PACKAGES[0] / "languages/zh").glob("*.toml")
    texts = collections.Counter(text for file in files for text in msgspec.toml.decode(file.read_bytes()))
    assert [text for text, count in texts.items() if count > 1] == []


def test_every_text_has_its_chinese_with_the_same_arguments(source):
    given = [text for call in worded(source) for argument in call.args for text in alternatives(argument)]
    constants = [text.value for text in given if isinstance(text, ast.Constant)]
    texts = {text for text in (*constants, *in_templates(), *in_records()) if text and isinstance(text, str)}
    assert texts - CHINESE.keys() == set()
    assert [text for text, chinese in CHINESE.items() if fields(text) != fields(chinese)] == []


def test_no_translation_is_left_over(source):
    written = {node.value for node in source if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    spaced = {name.replace("_", " ") for name in written}  # As a judge's faults are shown.
    quoted = msgspec.toml.decode((PACKAGES[0] / "languages/zh/libraries.toml").read_bytes())
    assert CHINESE.keys() - written - spaced - quoted.keys() - {*in_templates(), *in_records()} == set()


def test_each_notice_is_used_and_given_the_arguments_of_its_wording(source):
    """A notice may arise only on a bad day, which no test has."""
    kinds = {name: kind for name, kind in vars(notices).items() if isinstance(kind, notices.Kind)}
    calls = [(ast.unparse(node.func).removeprefix("notices."), node) for node in source if isinstance(node, ast.Call)]
    given = {(name, *sorted(keyword.arg for keyword in call.keywords)) for name, call in calls if name in kinds}
    assert given == {(name, *sorted(dict(fields(kind.wording)))) for name, kind in kinds.items()}


def test_every_metric_is_explained():
    bare = [metric.name for metric in METRICS if not description(metric)]
    assert [name for name in bare if not name.startswith("followed_")] == []  # Those share one line.


def test_the_script_says_only_what_it_is_given():
    scripts = "".join(file.read_text(encoding="utf-8") for file in TEMPLATES.iterdir())
    assert set(re.findall(r'(?:\bsay\(|\bline\(|data-say=)"([^"]+)"', scripts)) <= set(item_browser.WORDS)


def test_only_our_own_words_are_translated():
    with speaking("zh"):
        said = tr(notices.EVIDENCE_USED(evidence="picture", metric="score", score="{0}"))
    assert "图片" in said and "picture" not in said and "score" in said and "{0}" in said


@pytest.mark.parametrize("text", ["Sets such as {1, 2} or {x} and }{", "It has 3 of 4 items"])
def test_a_tasks_own_texts_stay_as_they_are(llm, text):
    task = Task("mine", text, (), lambda: [Sample("0", "Q", ("a",))], scorer("contains"), notes=(text,))
    vlmeval.evaluate(llm, task, max_new_tokens=1, out="run")
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert page.count(text) == 2 * 2  # As the summary and as a note, in each language.


def english_in(*texts):
    return re.findall(r"\b(?:the|is|of|and|items|baseline|[a-z]{2,} [a-z]{2,} [a-z]{2,})\b", "\n".join(texts))


def read(*files):
    return [Path(file).read_text(encoding="utf-8") for file in files]


def test_results_are_chinese_and_files_for_programs_stay_english(cli, vlm):
    command = ["run", vlm, "builtin-ranked", "--limit", 14, "--blind", "--control", "wrong-picture", "--out"]
    outcome = cli(*command, "zh", "--lang", "zh")
    assert "95% 置信区间" in outcome.out and not english_in(outcome.out, *read("zh/report.md"))
    cli(*command, "en")
    assert Path("zh/scores.csv").read_bytes() == Path("en/scores.csv").read_bytes()
    assert not re.search("[一-鿿]", *read("zh/results.json"))


def test_the_other_commands_leave_no_english(cli, llm, vlm, monkeypatch):
    monkeypatch.setenv("VLMEVAL_LANG", "zh_CN.UTF-8")
    questions = [f"第{n}题：长江发源于哪一座山脉的哪个冰川？" for n in range(6)]
    closed = making.jsonl(Path("q.jsonl"), [{"question": text, "answer": text[1]} for text in questions])
    opened = making.jsonl(Path("open.jsonl"), [{"question": text} for text in questions])
    corpus = making.jsonl(Path("corpus.jsonl"), [{"text": questions[0]}])
    with chat_server(lambda *_: "A") as server:
        commands = [
            ["run", llm, closed, "--max-new-tokens", 2, "--out", "a"],
            ["run", llm, closed, "--limit", 4, "--out", "b"],
            ["compare", "a", "b", "--allow-different", "--out", "both"],
            ["contamination", closed, "--corpus", corpus, "--model", llm, "--run", "b", "--out", "found"],
            *(["run", server, opened, "--metric", "judge", "--out", folder] for folder in "cd"),
            ["judge", "c", "d", "--judge", server, "--out", "judged"],
        ]
        for command in commands:
            outcome = cli(*command)
            assert outcome.status == 0 and not english_in(outcome.out), outcome
        assert not english_in(*read("a/report.md", "both/comparison.md", "both/table.md"))
        assert "部分题目" in Path("found/contamination.md").read_text(encoding="utf-8")
        for model in (llm, vlm, server):
            checks = cli("smoke", model, "--prompt", "你好", "--max-new-tokens", 1).out
            assert "通过" in checks and not english_in(checks), checks


def test_the_flag_overrides_the_variable_and_an_unknown_language_is_refused(cli, llm, monkeypatch):
    monkeypatch.setenv("VLMEVAL_LANG", "zh")
    assert "95% interval" in cli("run", llm, making.choice_questions(Path()), "--out", "run", "--lang", "en").out
    monkeypatch.setenv("VLMEVAL_LANG", "fr")
    refused = cli("report", "run")
    assert refused.status == 2 and "VLMEVAL_LANG" in refused.said


def test_chinese_text_has_no_word_perplexity(llm):
    file = making.jsonl(Path("t.jsonl"), [{"text": f"这是第{n}篇没有空格的文章。"} for n in range(3)])
    metrics = vlmeval.evaluate(llm, file).tasks["t"]["metrics"]
    assert metrics["word_perplexity"]["value"] is None and metrics["bits_per_byte"]["value"] > 0
