from dataclasses import replace
from pathlib import Path

import pytest

import vlmeval
from vlmeval import VlmevalError
from vlmeval.controls import CONTROLS, Control

import making
from harness import assert_same_run
from making import read_jsonl
from serving import chat_server


def test_blind_is_the_control_blank(cli, vlm, llm, tmp_path):
    command = ["run", vlm, making.picture_questions(tmp_path), "--max-new-tokens", 2]
    cli(*command, "--blind", "--out", "flag")
    cli(*command, "--control", "blank", "--out", "named")
    assert_same_run("flag", "named")
    assert "blind" in read_jsonl("named/samples/pictures.jsonl")[0]
    with pytest.raises(VlmevalError, match="--control blank is for tasks with pictures"):
        vlmeval.evaluate(llm, making.choice_questions(tmp_path), controls="blank")
    assert "no control blnk. There are: blank" in cli(*command, "--control", "blnk").said


def test_a_new_control_is_one_record(tmp_path, monkeypatch):
    def without_hint(request):
        [message] = request.messages
        return replace(request, messages=(replace(message, text=message.text.partition("Hint:")[0]),))

    def has_hint(sample):
        return "Hint:" in sample.prompt

    control = Control(
        "no-hint", has_hint, "hinted tasks", "hint", "hintless", "Does it read the hint?", change=without_hint
    )
    monkeypatch.setitem(CONTROLS, control.name, control)
    rows = [{"question": f"Word {n}? Hint: w{n}", "answer": f"w{n}", "category": "ab"[n % 2]} for n in range(20)]
    with chat_server(lambda text, _: text.partition("Hint: ")[2] or "none") as url:
        results = vlmeval.evaluate(url, making.jsonl(tmp_path / "q.jsonl", rows), controls=["no-hint"], out="run")

    entry = results.tasks["q"]
    assert "blind" not in entry and entry["controls"]["no-hint"]["verdict"].startswith("The model uses the hint")
    assert entry["categories"]["category"]["a"]["controls"]["no-hint"]["gain"]["value"] == 1
    expected = {"q/exact_match": 1, "q/match": 1, "q/no-hint_exact_match": 0, "q/no-hint_gain_exact_match": 1}
    assert results.flat() == expected
    assert read_jsonl("run/samples/q.jsonl")[0]["controls"]["no-hint"]["response"] == "none"
    assert "hintless control" in Path("run/report.md").read_text(encoding="utf-8")
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "Does it read the hint?" in page and '["Hintless", "none"]' in page


@pytest.mark.parametrize(("pictures", "verdict"), [(5, "Too few pictures to tell"), (6, "No sign")])
def test_a_verdict_needs_six_pictures(vlm, tmp_path, pictures, verdict):
    for number in range(pictures):
        Path(f"{number}.png").write_bytes(making.png(size=(9 + number, 9)))
    rows = [{"image": f"{n % pictures}.png", "question": f"{n}?", "answer": "never said"} for n in range(12)]
    file = making.jsonl(tmp_path / "q.jsonl", [*rows, {"question": "No picture?", "answer": "never said"}])
    entry = vlmeval.evaluate(vlm, file, blind=True, max_new_tokens=1).tasks["q"]
    assert entry["blind"]["verdict"].startswith(verdict)
    assert entry["clusters"] == {
        "count": pictures + 1,
        "kind": "groups",
    }
