import os
import subprocess
import sys
from pathlib import Path

import pytest

import vlmeval
from vlmeval import catalog

import making


@pytest.mark.parametrize(
    "arguments", [["--help"], ["tasks"], ["score", "q.jsonl", "--predictions", "p.jsonl", "--out", "run"]]
)
def test_light_commands_import_no_torch(tmp_path, arguments):
    making.jsonl(tmp_path / "q.jsonl", [{"question": "Q", "answer": "a"}])
    making.jsonl(tmp_path / "p.jsonl", [{"id": 0, "prediction": "a"}])
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "vlmeval", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported and not imported & {"torch", "transformers", "datasets"}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["arc_esy"], "Did you mean arc_easy"),
        (["gpqa"], "Did you mean gpqa_main"),
        (["choicse.jsonl"], "Did you mean choices.jsonl"),
        (["builtin-ocr"], "text-only model"),
        (["choices.jsonl", "--limit", 0], "1 or more"),
        (["choices.jsonl", "--dtype", "half"], "float32 or float16"),
        (["choices.jsonl", "--device", "gpu"], "Try cpu, cuda"),
        (["choices.jsonl", "--blind"], "tasks with pictures"),
        (["choices.jsonl", "--shots", 5], "examples to draw"),
        (["choices.jsonl", "--metric", "anl"], "Did you mean anls"),
        (["choices.jsonl", "--processor", "tiles"], "KEY=VALUE"),
        (["choices.jsonl", "--limt", 1], "--limit"),
        (["builtin-prose", "--window", 4, "--stride", 9], "skip tokens"),
        (["builtin-prose", "--method", "rank"], "closed set"),
        (["piqa", "--data-root", "."], "vlmeval download"),
    ],
)
def test_a_mistake_is_refused_with_what_to_do(cli, llm, tmp_path, arguments, advice):
    making.choice_questions(tmp_path)
    outcome = cli("run", llm, *arguments)
    assert outcome.status == 2 and advice in outcome.said and not (tmp_path / "runs").exists(), outcome


def test_files_are_utf_8_whatever_the_locale(tmp_path):
    making.jsonl(tmp_path / "q.jsonl", [{"question": "什么？", "answer": "猫", "category": "动物"}])
    making.jsonl(tmp_path / "p.jsonl", [{"id": 0, "prediction": "猫。"}])
    locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run(
        [sys.executable, "-m", "vlmeval", "score", "q.jsonl", "--predictions", "p.jsonl", "--out", "run"],
        env=locale,
        check=True,
    )
    assert "| 动物 | 1 | 100.0% |" in (tmp_path / "run/report.md").read_text(encoding="utf-8")


def test_a_wrong_model_path_names_what_is_near(cli, llm):
    assert "Did you mean full_sft_32.pth" in cli("inspect", llm.with_name("full_sft_23.pth")).said
    assert f"Name one checkpoint: {llm}" in cli("inspect", llm.parents[1]).said


def test_tasks_are_listed_within_eighty_columns_and_shown_with_an_example(cli):
    short, long = cli("tasks").out.splitlines(), cli("tasks", "--long").out.splitlines()
    assert max(map(len, short + long)) <= 80 and len(short) <= 40
    assert [line.split()[:2] for line in short if "blimp," in line] == [["Grammar", "blimp,"]]
    assert "| What is written in the image?" in cli("tasks", "builtin-ocr").out
    assert "No example can be shown" in cli("tasks", "piqa", "--data-root", ".").said


def test_a_misspelt_python_option_is_refused(llm):
    with pytest.raises(vlmeval.VlmevalError, match="Did you mean limit"):
        vlmeval.evaluate(llm, limt=1)


@pytest.fixture
def install_pack(tmp_path, monkeypatch, request):
    """The example of docs/python.md, under a task name of the test's choosing."""
    manual = (request.config.rootpath / "docs/python.md").read_text(encoding="utf-8")
    example = manual.split("```python\n")[-1].split("```")[0]

    def install(name):
        (tmp_path / "my_tasks.py").write_text(example.replace("sciq-closed", name), encoding="utf-8")
        (tmp_path / "mine-1.dist-info").mkdir()
        (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n", encoding="utf-8")
        (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(
            "[vlmeval.tasks]\nmine = my_tasks:TASKS\nbad = gone:TASKS\n", encoding="utf-8"
        )
        monkeypatch.syspath_prepend(tmp_path)
        catalog._load_packs.cache_clear()

    yield install
    sys.modules.pop("my_tasks", None)
    catalog._load_packs.cache_clear()


@pytest.mark.parametrize("name", ["sciq-closed", "sciq"])
def test_the_documented_task_pack_works_and_a_broken_one_is_reported(cli, llm, tmp_path, install_pack, name):
    """A pack's task takes the place of ours of the same name."""
    install_pack(name)
    assert "bad (gone:TASKS)" in cli("tasks").said
    making.copy_of(
        tmp_path,
        catalog.registered()[name].sources[0],
        [dict.fromkeys(("question", "correct_answer"), "a") | {f"distractor{n}": str(n) for n in (1, 2, 3)}],
    )
    outcome = cli("run", llm, name, "--data-root", ".")
    assert outcome.status == 0 and ("pack mine" in outcome.said) == (name == "sciq")


def test_runs_options_stand_under_headings_and_a_short_command_has_none(cli):
    lines = cli("run", "--help").out.splitlines()
    under_server = lines[lines.index("A model behind a server:") + 1 :]
    assert [line.split()[0] for line in under_server if line.startswith("  --")] == ["--timeout", "--request"]
    headings = [line for line in cli("compare", "--help").out.splitlines() if line.endswith(":") and line[0] != " "]
    assert headings == ["Arguments:", "Options:"]


def test_tables_that_do_not_fit_a_screen_are_named_and_left_to_the_report(cli):
    rows = [
        {"question": f"{n}?", "answer": "a", "category": f"c{n % 30}", "topic": f"t{n % 12}", "kind": f"k{n % 2}"}
        for n in range(60)
    ]
    making.jsonl(Path("q.jsonl"), rows)
    making.jsonl(Path("p.jsonl"), [{"id": n, "prediction": "a"} for n in range(60)])
    axes = ["--category", "topic", "--category", "kind"]
    said = cli("score", "q.jsonl", "--predictions", "p.jsonl", *axes, "--out", "run", "--verbose").said
    assert "20 more" in said and "topic, kind" in said
    assert "t11" not in said and "t11" in Path("run/report.md").read_text(encoding="utf-8")
