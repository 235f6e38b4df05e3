import shutil
from pathlib import Path

from vlmeval import Sample, Task, scorer

import making
from harness import scored
from making import read_json


def test_results_hold_codes_beside_their_sentences(tmp_path):
    entry = scored(making.choice_questions(tmp_path), dict.fromkeys(range(2), "A"), tmp_path / "run", limit=2)
    reason = {"code": "limited", "arguments": {"count": 2, "total": 7}}
    assert entry["notices"][0] == {"code": "partial", "arguments": {"reason": reason}}
    assert "--limit" in entry["warnings"][0] and "2 of 7" in entry["warnings"][0]
    assert len(entry["notices"]) == len(entry["warnings"])


def test_only_a_serious_notice_stands_beside_the_scores():
    note = "1 of 1 items failed, and count as wrong. The first is mine: own note."
    task = Task("mine", "", (), lambda: [Sample(id, "Q", ("yes",)) for id in "01"], scorer("yes_no"), notes=(note,))
    scored(task, {0: "Bananas."}, Path("run"), limit=1)
    overview, _, rest = Path("run/report.html").read_text(encoding="utf-8").partition('<section id="task-0">')
    assert all(routine in rest and routine not in overview for routine in ("own note", "--limit kept"))
    assert "could not be read" in overview


def test_an_old_folders_sentences_still_show(cli):
    stored = Path(__file__).with_name("stored") / "baa0118/predictions"
    sentence = read_json(stored / "journal/tasks/yes-no.json")["notes"][0]
    shutil.copytree(stored, "run")
    assert sentence in cli("report", "run").said
    assert sentence in read_json("run/results.json")["tasks"]["yes-no"]["warnings"]
    assert sentence in Path("run/report.html").read_text(encoding="utf-8")
