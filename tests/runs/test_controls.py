from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

import vlmeval
from vlmeval import Picture, Sample, VlmevalError
from vlmeval.controls import CONTROLS, NO_QUESTION, ROTATED, Control
from vlmeval.data.pictures import are_alike, encode
from vlmeval.models.local import preparing
from vlmeval.models.minimind.vision import MiniMindVisionTower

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
    with pytest.raises(VlmevalError, match=r"--control blank.*pictures"):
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
    expected = {"q/exact_match": 1, "q/match": 1, "q/no-hint_match": 0, "q/no-hint_gain_match": 1}
    assert results.flat() == expected
    assert read_jsonl("run/samples/q.jsonl")[0]["controls"]["no-hint"]["response"] == "none"
    assert "hintless control" in Path("run/report.md").read_text(encoding="utf-8")
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "Does it read the hint?" in page and '["hintless", "none"]' in page


@pytest.mark.parametrize(("pictures", "verdict"), [(14, "Too few pictures to tell"), (15, "No sign")])
def test_no_sign_needs_fifteen_pictures(vlm, tmp_path, pictures, verdict):
    for number in range(pictures):
        Path(f"{number}.png").write_bytes(making.png(size=(9 + number, 9)))
    rows = [{"image": f"{n % pictures}.png", "question": f"{n}?", "answer": "never said"} for n in range(16)]
    file = making.jsonl(tmp_path / "q.jsonl", [*rows, {"question": "No picture?", "answer": "never said"}])
    entry = vlmeval.evaluate(vlm, file, blind=True, max_new_tokens=1).tasks["q"]
    assert entry["blind"]["verdict"].startswith(verdict)
    assert entry["clusters"] == {
        "count": pictures + 1,
        "kind": "groups",
    }


def coloured(count=12):
    """Two questions on each picture, and a copy of the first picture in another format."""
    colours = [(20 * n, 255 - 20 * n, 0) for n in range(count // 2)]
    for number, colour in enumerate(colours):
        Path(f"{number}.png").write_bytes(making.png(colour))
    Path("copy.bmp").write_bytes(making.png(colours[0], format="BMP"))
    names = [f"{n // 2}.png" for n in range(count)] + ["copy.bmp"]
    return making.jsonl(
        Path("q.jsonl"), [{"image": name, "question": f"Q{n}", "answer": "a"} for n, name in enumerate(names)]
    )


def wrong_pictures(vlm, model_calls, **options):
    model_calls.clear()
    vlmeval.evaluate(vlm, "q.jsonl", controls="wrong-picture", max_new_tokens=1, overwrite=True, **options)
    shown = {}
    for request in model_calls:  # An item's own request comes first.
        shown.setdefault(request.messages[0].text, []).append(request.pictures[0].name)
    return shown


def test_the_wrong_picture_is_seeded_and_never_the_items_own(vlm, model_calls):
    coloured()
    shown = wrong_pictures(vlm, model_calls)
    assert all(own != wrong and {own, wrong} != {"0.png", "copy.bmp"} for own, wrong in shown.values())
    assert len(shown) == 13 and shown["Q2"] == shown["Q3"]
    assert wrong_pictures(vlm, model_calls, limit=3).items() <= shown.items()
    assert wrong_pictures(vlm, model_calls, seed=7) != shown


def test_no_picture_is_encoded_twice(vlm, monkeypatch):
    encoded, encode = [], MiniMindVisionTower._encode
    monkeypatch.setattr(
        MiniMindVisionTower, "_encode", lambda eyes, batch: encoded.extend(batch["pixel_values"]) or encode(eyes, batch)
    )
    monkeypatch.setenv("VLMEVAL_CACHE", "off")
    monkeypatch.setattr(preparing, "_FEATURE_BYTES", 0)
    vlmeval.evaluate(vlm, coloured(), max_new_tokens=1, out="a")
    alone = len(encoded)
    vlmeval.evaluate(vlm, "q.jsonl", max_new_tokens=1, controls="wrong-picture", out="b")
    assert len(encoded) == 2 * alone


def test_one_picture_has_no_wrong_one(cli, vlm, tmp_path):
    outcome = cli("run", vlm, making.picture_questions(tmp_path, 2), "--control", "wrong-picture")
    assert outcome.status == 2 and "wrong-picture needs" in outcome.said


def test_controls_are_added_to_a_finished_run_one_by_one(vlm, model_calls):
    turns = [{"role": "user", "content": "<image>\nWhat is it?"}, {"role": "assistant", "content": "A field."}]
    coloured()
    file = making.jsonl(Path("c.jsonl"), [{"conversations": turns, "image": f"{n}.png"} for n in range(3)])
    vlmeval.evaluate(vlm, file, out="run")
    for name in ("wrong-picture", "no-question", "blank"):
        entry = vlmeval.evaluate(vlm, file, controls=name, out="run").tasks["c"]
    assert entry["controls"].keys() == {"wrong-picture", "no-question"} and entry["blind"]["metric"] == "loss"
    # Each wrong picture's request is another item's own, and the three blank ones are alike.
    assert len(model_calls) == 3 + 0 + 3 + 1 and model_calls[3].messages[0].text == ""
    assert entry["controls"]["no-question"]["gain"]["value"] != 0


@pytest.mark.parametrize(
    ("prompts", "kept"),
    [
        (["Question: Why?\nAnswer:", "Question: How?\nIn what way?\nAnswer:"], "Answer:"),
        (["Is it red?\nAnswer briefly.", "Is it red?\nAnswer briefly."], "Answer briefly."),
        (["Hint: x\n哪个？\nA. 猫\nB. 狗\n答案：", "?\n答案："], "A. 猫\nB. 狗\n答案："),
        (["A man is", "A dog is"], ""),
        (["A. red\nB. blue\nWhich is blood?", "?"], "A. red\nB. blue"),
        (["Box A: 3 pens. Box B: 7 pens. Which has more?", "?"], "A: 3 pens. Box B: 7 pens"),
    ],
)
def test_what_stays_without_the_question(prompts, kept):
    samples = [Sample(str(n), prompt, ("A",)) for n, prompt in enumerate(prompts)]
    assert NO_QUESTION.alter(samples, 0)(samples[0]).prompt == kept


def test_letters_that_are_not_the_answers_are_part_of_the_question():
    sample = Sample("0", "Box A: 38 apples. Box B: 7 apples. How many in all?", ("45",))
    assert NO_QUESTION.alter([sample], 0)(sample).prompt == ""


def test_a_question_with_no_reference_has_the_control_and_a_document_has_not(cli, llm):
    texts = making.jsonl(Path("t.jsonl"), [{"text": "A text."}])
    questions = making.jsonl(Path("q.jsonl"), [{"question": "Why?"}])
    options = ["--control", "no-question", "--out", "run"]
    assert "ask questions" in cli("run", llm, texts, *options).said
    cli("run", llm, texts, questions, "--max-new-tokens", 1, *options)
    assert [("controls" in read_jsonl(f"run/samples/{name}.jsonl")[0]) for name in "tq"] == [False, True]


@pytest.mark.parametrize(("longer", "verdict"), [(0, "The no-question control could not be measured"), (16, "No sign")])
def test_a_refused_control_is_no_evidence(longer, verdict):
    rows = [{"question": f"Q{n}?" + "\nBe brief." * (n < longer), "answer": "yes"} for n in range(20)]

    with chat_server(lambda text, _: "yes" if text else (400, {"error": "empty"})) as url:
        entry = vlmeval.evaluate(url, making.jsonl(Path("q.jsonl"), rows), controls="no-question").tasks["q"]
    assert entry["controls"]["no-question"]["verdict"].startswith(verdict)


@pytest.mark.parametrize(("items", "changed"), [(1, 1), (5, 5), (6, 6), (40, 5), (40, 6), (300, 5)])
def test_a_gains_interval_leaves_out_zero_only_if_the_sign_test_does(items, changed):
    rows = [{"question": f"Q{n}?", "answer": "yes"} for n in range(items)]
    questions = {row["question"] for row in rows[:changed]}
    with chat_server(lambda text, _: "yes" if text in questions else "no") as url:
        entry = vlmeval.evaluate(url, making.jsonl(Path("q.jsonl"), rows), controls="no-question").tasks["q"]
    control = entry["controls"]["no-question"]
    is_shown = 2 * 0.5**changed < 0.05
    assert control["gain"]["value"] == changed / items and (control["gain"]["low"] > 0) == is_shown
    assert control["verdict"].startswith("The model uses" if is_shown else "No sign" if items > 40 else "Too few items")


def test_documents_that_differ_in_a_digit_are_no_copies():
    def invoice(total, format):
        page = Image.new("RGB", (1240, 1754), "white")
        ImageDraw.Draw(page).text((900, 1500), f"Total: {total}", "black", font_size=24)
        return Picture("invoice", lambda: encode(page, format))

    assert not are_alike(invoice(31, "PNG"), invoice(37, "PNG")) and are_alike(invoice(31, "PNG"), invoice(31, "JPEG"))


@pytest.mark.parametrize(
    ("prompt", "turned"),
    [
        ("Q\nA. cat\nB. hen\nC. ox\nAnswer:", "Q\nA. ox\nB. cat\nC. hen\nAnswer:"),
        ("Is A. right?\nOptions: A: cat, B: hen, C: ox\nGo.", "Is A. right?\nOptions: A: ox, B: cat, C: hen\nGo."),
        ("Q A. cat B. hen C. ox. Answer with a letter.", None),
        *((f"Q\nA. cat\nB. hen\nC. {last}", None) for last in ("None of these", "Both (a) and (b)", "其他选项都不对")),
    ],
)
def test_rotating(prompt, turned):
    after = ROTATED.as_scored(Sample("0", prompt, choices=tuple("ABC"), gold=2))
    assert (after.prompt, after.gold) == ((turned, 0) if turned else (prompt, 2))


@pytest.mark.parametrize(
    ("reply", "text", "letter", "gain"),
    [(lambda prompt, _: prompt[prompt.index(". right") - 1], 1, 0, 0), (lambda *_: "A", 0, 1, 1)],
)
def test_rotation_shows_whether_the_answer_follows_its_text(reply, text, letter, gain):
    rows = [{"question": f"Q{n}", "choices": ["right", "x", "y"], "answer": "A", "category": "c"} for n in range(8)]
    with chat_server(lambda prompt, body: reply(prompt, body) if "right" in prompt else "") as url:
        file = making.jsonl(Path("q.jsonl"), rows)
        entry = vlmeval.evaluate(url, file, method="generate", controls="rotated", out="run").tasks["q"]
    for found in (entry["controls"]["rotated"], entry["categories"]["category"]["c"]["controls"]["rotated"]):
        assert [found[name]["value"] for name in ("follows_text", "follows_letter", "gain")] == [text, letter, gain]
    assert f"follows its text in {text:.1%}" in Path("run/report.md").read_text(encoding="utf-8")


def test_unread_replies_follow_nothing():
    rows = [{"question": f"Q{n}", "choices": ["right", "x", "y"], "answer": "A"} for n in range(8)]
    with chat_server(lambda *_: "Hm.") as url:
        results = vlmeval.evaluate(url, making.jsonl(Path("q.jsonl"), rows), method="generate", controls="rotated")
    assert results.tasks["q"]["controls"]["rotated"]["verdict"] == "The rotation control could not be measured."


def test_a_model_that_ignores_its_picture_gains_under_neither_control(tmp_path):
    weights = making.minimind_weights() | {name: tensor * 0 for name, tensor in making.projector().items()}
    model = making.clone(tmp_path, weights, name="sft_vlm_32.pth")
    making.encoder(tmp_path / "model/siglip2-base-p32-256-ve")
    entry = vlmeval.evaluate(model, "builtin-ranked", blind=True, controls="wrong-picture", limit=42).tasks[
        "builtin-ranked"
    ]
    for control in (entry["blind"], entry["controls"]["wrong-picture"]):
        assert control["gain"]["value"] == 0 and control["verdict"].startswith("No sign")
