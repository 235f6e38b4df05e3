import ast
import shutil
import string
from pathlib import Path

import vlmeval
from vlmeval import Sample, Task, notices, scorer

import making
from harness import scored
from making import read_json


def test_each_notice_is_used_and_given_the_arguments_of_its_wording():
    """A notice may arise only on a bad day, so a missing argument is looked for in the source."""
    kinds = {name: kind for name, kind in vars(notices).items() if isinstance(kind, notices.Kind)}
    used = set()
    for file in Path(vlmeval.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(call, ast.Call) and (name := ast.unparse(call.func).removeprefix("notices.")) in kinds:
                parts = string.Formatter().parse(notices.WORDING[kinds[name].code])
                assert {keyword.arg for keyword in call.keywords} == {part[1] for part in parts if part[1]}, name
                used.add(name)
    assert used == kinds.keys()


def test_results_hold_codes_beside_their_sentences(tmp_path):
    entry = scored(making.choice_questions(tmp_path), dict.fromkeys(range(2), "A"), tmp_path / "run", limit=2)
    reason = {"code": "limited", "arguments": {"count": 2, "total": 7}}
    assert entry["notices"][0] == {"code": "partial", "arguments": {"reason": reason}}
    assert entry["warnings"][0] == "Partial: --limit kept 2 of 7 items."
    assert len(entry["notices"]) == len(entry["warnings"])


def test_logic_goes_by_the_code_and_not_by_the_wording(llm):
    note = "1 of 1 items failed, and count as wrong. The first is {a task's}: own note."
    task = Task("mine", "", (), lambda: [Sample(id, "Q", ("a",)) for id in "01"], scorer("contains"), notes=(note,))
    vlmeval.evaluate(llm, task, limit=1, max_new_tokens=1, out="run")
    overview, _, rest = Path("run/report.html").read_text(encoding="utf-8").partition('<section id="task-0">')
    assert all(routine in rest and routine not in overview for routine in ("own note", "--limit kept"))


def test_an_old_folders_sentences_still_show(cli):
    shutil.copytree(Path(__file__).with_name("stored") / "baa0118/predictions", "run")
    sentence = "Predictions for 1 ids that the task does not have were left out: 9."
    assert sentence in cli("report", "run").said
    assert sentence in read_json("run/results.json")["tasks"]["yes-no"]["warnings"]
    assert sentence in Path("run/report.html").read_text(encoding="utf-8")
