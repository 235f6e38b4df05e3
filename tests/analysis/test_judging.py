import re
from pathlib import Path

import pytest

import vlmeval

import making
from harness import task
from making import read_json
from serving import chat_server


def longer_wins(text, _):
    found = re.search(r"\[Reply A\]\n(.*)\n\n\[Reply B\]\n(.*)\n", text)
    return "?" if not found else "A" if len(found[1]) > len(found[2]) else "B"


@pytest.fixture
def runs(tmp_path):
    (tmp_path / "red.png").write_bytes(making.png())
    rows = [{"question": f"Say {n}", "category": "ab"[n % 2]} for n in range(20)] + [
        {"question": "See", "image": "red.png"}
    ]
    file = making.jsonl(tmp_path / "open.jsonl", rows)
    for name, reply in (("short", "a"), ("middle", "a b"), ("long", "a b c")):
        with chat_server(lambda *_, reply=reply: reply, name) as url:
            assert vlmeval.evaluate(url, file, metric="judge", out=name).flat() == {}
    (tmp_path / "red.png").unlink()  # A run keeps what a judge needs.


def test_a_judge_that_always_picks_the_first_gives_only_ties_and_a_warning(cli, runs):
    with chat_server(lambda *_: "A") as url:
        outcome = cli("judge", "short", "long", "--judge", url, "--out", "judged")
    assert outcome.status == 0 and "Position bias" in outcome.said
    assert {item["winner"] for item in read_json("judged/judge.json")["items"]} == {"tie"}


def test_wins_ratings_length_bias_and_resuming(cli, runs):
    asked = []
    with chat_server(lambda text, body: asked.append(text) or longer_wins(text, body), "long-2") as url:
        for _ in range(2):
            outcome = cli("judge", "short", "middle", "long", "--judge", url, "--out", "judged")
    found = read_json("judged/judge.json")
    assert sum("[Reply A]" in text for text in asked) == 3 * 21 * 2 + 32  # The second command asks 32 again.
    assert found["ratings"]["short"]["high"] < found["ratings"]["middle"]["low"] < found["ratings"]["long"]["low"]
    assert found["pairs"][0]["second_wins"]["value"] == 1 and "Position bias" not in outcome.said
    assert "Length bias" in outcome.said and "same family as long" in outcome.said


def test_a_judge_can_grade_a_finished_run(llm, tmp_path, model_calls):
    file = making.jsonl(tmp_path / "open.jsonl", [{"question": "Say"}])
    vlmeval.evaluate(llm, file, metric="judge", max_new_tokens=2)
    with chat_server(lambda *_: "7") as url:
        graded = vlmeval.evaluate(llm, file, metric="judge", max_new_tokens=2, judge=url)
    assert graded.flat()["open/judge_score"] == 7 and len(model_calls) == 1


def test_agreement_with_people(cli, tmp_path):
    rows = [{"input": str(n), "output_1": "longer", "output_2": "short", "label": 1 if n < 3 else 2} for n in range(4)]
    with chat_server(longer_wins) as url:
        cli("judge", making.jsonl(tmp_path / "pairs.jsonl", rows), "--judge", url, "--out", "judged")
    assert read_json("judged/judge.json")["faults"]["agrees_with_people"]["value"] == 0.75


def test_two_turns_are_graded_by_category(cli, tmp_path):
    rows = [
        {"prompt": [f"First {kind}", "Second"], "category": kind, "reference": ["R1", "R2"]}
        for kind in ("math", "writing")
    ]
    making.copy_of(tmp_path, task("mt_bench").sources[0], rows)
    prompts = []

    def grade(text, _):
        prompts.append(text)
        return "Hmm." if "writing" in text else "Rating: 4" if "Second" in text else "8"

    with (
        chat_server(
            lambda _, body: (
                " + ".join(m["content"] for m in body["messages"])
                if isinstance(body["messages"][0]["content"], str)
                else "x"
            )
        ) as url,
        chat_server(grade, "referee") as judge,
    ):
        outcome = cli("run", url, "mt_bench", "--data-root", tmp_path, "--judge", judge, "--out", "run")
    entry = read_json("run/results.json")["tasks"]["mt_bench"]
    assert making.read_jsonl("run/samples/mt_bench.jsonl")[1]["response"] == "First math + First math + Second"
    assert entry["categories"]["category"]["math"]["metrics"]["judge_score"]["value"] == 6
    assert entry["metrics"]["judge_unreadable"]["value"] == 0.5 and entry["counts"]["unparsed"] == 2
    assert "judge=referee@" in entry["signature"] and any("[Reference answer]\nR2" in text for text in prompts)
    assert "model-judged" in outcome.out and "model-judged" in Path("run/report.html").read_text(encoding="utf-8")
