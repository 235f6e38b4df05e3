"""With no options, the kind of a file's answers picks the figure that leads."""

from pathlib import Path

import pytest

from vlmeval import VlmevalError, catalog
from vlmeval.settings import Settings

import making
from harness import scored, values
from making import read_json, read_jsonl

ANIMALS = ["pig", "cat", "dog", "hen", "cow"]
WHY = (
    "Why is the sky blue?",
    "Air scatters short waves of light more than long ones, so blue light reaches us from every side.",
)


def file_of(*pairs, name="q.jsonl"):
    return making.jsonl(Path(name), [{"question": question, "answer": answer} for question, answer in pairs])


def score(file, *replies, out="run", **options):
    return scored(file, dict(enumerate(replies)), Path(out), **options)


def task_of(file, **options):
    [task] = catalog.resolve([file], Settings(**options))
    return task


def codes(entry):
    return [notice["code"] for notice in entry["notices"]]


def test_a_model_that_is_always_right_in_sentences_is_the_better_one(cli):
    answers = ANIMALS * 8
    file = file_of(*((f"What is animal {at}?", answer) for at, answer in enumerate(answers)))
    terse = score(file, *answers[:16], *["fox"] * 24, out="terse")
    wordy = score(file, *(f"It is a {answer}." for answer in answers), out="wordy")
    assert list(values(terse).items()) == [("match", 0.4), ("exact_match", 0.4)]
    assert list(values(wordy).items()) == [("match", 1), ("exact_match", 0)]
    assert {line["mark"] for line in read_jsonl("wordy/samples/q.jsonl")} == {1}
    said = cli("compare", "terse", "wordy", "--out", "both").said
    compared = read_json("both/comparison.json")["tasks"]["q"]
    assert compared["metric"] == "match" and "better" in said and "worse" not in said


def test_a_reply_that_lists_the_files_labels_is_wrong():
    labels = ["granite", "basalt", "marble"] * 3
    file = file_of(*((f"Which rock is sample {at}?", label) for at, label in enumerate(labels)))
    assert values(score(file, *["It could be granite, basalt and marble."] * 9))["match"] == 0


def test_descriptions_get_an_overlap_and_no_accuracy():
    entry = score(file_of(WHY, ("Why is it blue?", WHY[1])), WHY[1], "Air scatters blue light")
    # The second reply's 4 words stand in order among the answer's 18. ROUGE-L weighs recall by 1.2 squared.
    second = 2.44 * (4 / 18) / (4 / 18 + 1.44)
    assert list(values(entry).items())[:2] == [("rouge_l", pytest.approx((1 + second) / 2)), ("match", None)]
    assert "long-answers" in codes(entry)
    assert [line.get("mark") for line in read_jsonl("run/samples/q.jsonl")] == [None, None]


def test_a_description_among_short_answers_is_neither_right_nor_wrong():
    file = file_of(("Which animal purrs?", "cat"), ("What is 2 + 2?", "4"), WHY)
    entry = score(file, "A cat does.", "5", "Rayleigh scattering.")
    assert list(values(entry).items())[:2] == [("match", 0.5), ("rouge_l", 0)]
    assert [line.get("mark") for line in read_jsonl("run/samples/q.jsonl")] == [1, 0, None]


def test_a_reply_has_room_for_the_working_that_the_answers_show():
    worked = "Each of the 3 bags holds 4 plums, so there are 3 * 4 = 12 plums.\n#### 12"
    file = file_of(("How many plums?", worked), ("And how many now?", worked))
    assert (task_of(file).max_new_tokens, values(score(file, "12", "It is 4."))["match"]) == (256, 0.5)
    assert task_of(file_of(("How many plums?", "12"), name="short.jsonl")).max_new_tokens == 64


def test_keywords_inside_the_answer_are_keywords():
    file = file_of(("Where is the basket?", {"expected_keywords": ["shop", "basket"]}))
    assert values(score(file, "In the shop.")) == {"keywords": 0.5, "all_keywords": 0}


@pytest.mark.parametrize("gold", [{"keywords": ["shop"]}, {"expected_keywords": ["shop"], "forbidden_keywords": ["x"]}])
def test_an_object_that_may_be_a_list_of_checks_is_asked_about(gold):
    file = file_of(("Where is the basket?", gold))
    with pytest.raises(VlmevalError, match=r"--metric json.*--metric keywords"):
        task_of(file)
    assert values(score(file, "In the shop.", metric="keywords"))["keywords"] == 1
    assert task_of(file, metric="json").scorer.name == "json"
    assert task_of(file_of(("List the keywords as JSON.", gold), name="asks.jsonl")).scorer.name == "json"


MIXED = [
    {"question": "4 + 4 是多少？", "answer": "8"},
    {"question": "Which animal purrs?", "answer": "cat"},
    {"question": "Is 7 prime? Say YES or NO.", "answer": "YES", "choices": ["YES", "NO"]},
    {"question": "Which is red?", "answer": "tomato", "choices": ["grass", "tomato", "coal"]},
]


def test_questions_with_choices_may_stand_among_open_ones():
    file = making.jsonl(Path("q.jsonl"), MIXED)
    prompts = [sample.prompt for sample in task_of(file).samples()]
    assert prompts[:3] == [row["question"] for row in MIXED[:3]] and "\nB. tomato\n" in prompts[3]
    assert values(score(file, "等于八。", "The cat.", "Yes, it is.", "The tomato."))["match"] == 1
    assert values(score(file, "4", "A dog.", "No.", "A", out="wrong"))["match"] == 0


@pytest.mark.parametrize("lost", [["tomato"], ["B", "C"]])
def test_rows_that_lost_their_choices_are_refused(lost):
    rows = [*MIXED[2:], *({"question": "Which is it?", "answer": answer} for answer in lost)]
    with pytest.raises(VlmevalError, match=r"line 3: .*no choices"):
        task_of(making.jsonl(Path("q.jsonl"), rows))


def test_a_choice_that_refers_to_the_others_is_ranked_after_their_list():
    rows = [
        {"question": "Which is a fruit?", "choices": ["plum", "fig", "All of the above"], "answer": "C"},
        {"question": "Which is red?", "choices": ["grass", "tomato"], "answer": "B"},
    ]
    listed, plain = task_of(making.jsonl(Path("q.jsonl"), rows)).samples()
    assert listed.prompt == "Which is a fruit?\nA. plum\nB. fig\nC. All of the above"
    assert (listed.choices[listed.gold], plain.prompt) == ("All of the above", "Which is red?")


def test_one_question_with_differing_answers_is_refused():
    file = file_of(("What is this?", "cat"), ("What is this?", "dog"))
    with pytest.raises(VlmevalError, match=r"(?s)same prompt.*--column image="):
        task_of(file)
    assert len(task_of(file, columns={"image": ""}).samples()) == 2


@pytest.mark.parametrize(("length", "room"), [(10, 128), (64, 128), (65, 256), (700, 2048)])
def test_a_transcription_has_room_for_the_longest_text(length, room):
    assert task_of(file_of(("Read it.", "字" * length)), metric="cer").max_new_tokens == room


def test_replies_in_another_language_than_the_answers_are_not_measured():
    file = file_of(*((f"What is animal {at}?", animal) for at, animal in enumerate(ANIMALS)), ("How many?", "3"))
    assert set(values(score(file, "猪", "猫", "狗", "母鸡", "牛", "三只")).values()) == {None}
    few = score(file, "猪", "cat", "dog", "hen", "cow", "三只", out="few")
    assert (values(few)["match"], few["unread"]) == (pytest.approx(5 / 6), {"another language": 1})
    assert values(score(file, *["不知道"] * 6, out="unsure"))["match"] == 0


def test_an_overlap_is_never_called_better(cli):
    file = file_of(*((f"Why is sky {at} blue?", WHY[1]) for at in range(12)))
    score(file, *["Rayleigh scattering."] * 12, out="right")
    score(file, *[WHY[1].replace("short", "tall")] * 12, out="wrong")
    said = cli("compare", "right", "wrong", "--out", "both").said
    assert read_json("both/comparison.json")["tasks"]["q"]["pairs"][0]["rows"][0]["verdict"] == "higher"
    table = Path("both/table.md").read_text(encoding="utf-8")
    assert "**" not in table and all("accuracy is not measured" in text for text in (said, table))


def mixed_file():
    sums = [{"question": f"{at} + 1?", "answer": str(at + 1), "category": "sums"} for at in range(8)]
    prose = [{"question": f"Why is sky {at} blue?", "answer": WHY[1], "category": "why"} for at in range(9)]
    return making.jsonl(Path("q.jsonl"), sums + prose)


def test_each_figure_of_a_mixed_file_has_its_own_items(cli):
    score(mixed_file(), *[str(at + 1) for at in range(8)], *["Air"] * 9, out="a")
    score(mixed_file(), *["0"] * 8, *["Air"] * 9, out="b")
    said = cli("report", "a").said
    assert "match 8 100.0%" in said and "rouge_l 9 " in said and "sums (match) 8 100.0%" in said
    assert "8 items" in Path("a/report.html").read_text(encoding="utf-8")
    assert "q,complete,,,8,match," in Path("a/scores.csv").read_text(encoding="utf-8-sig")
    cli("compare", "a", "b", "--out", "both")
    rows = read_json("both/comparison.json")["tasks"]["q"]["pairs"][0]["rows"]
    found = [(row["category"], row["metric"], row["n"], row["verdict"] == "worse") for row in rows]
    assert found == [
        ("", "rouge_l", 9, False),
        ("", "match", 8, True),
        ("sums", "match", 8, True),
        ("why", "rouge_l", 9, False),
    ]
    assert "q: 9 items" in Path("both/table.md").read_text(encoding="utf-8")


def test_descriptions_take_no_part_in_sampled_figures():
    replies = [[str(at + 1), str(at + 1), "0"] for at in range(8)] + [["Air"] * 3] * 9
    found = values(score(mixed_file(), *replies))
    assert (found["pass@1"], found["majority_vote"]) == (pytest.approx(2 / 3), 1)


def test_wrong_replies_in_many_wordings_do_not_lose_the_vote_to_right_ones():
    replies = ["i would say lyon", "that would be lyon", "i would say lyon", "it is paris", "paris it is", "so, paris"]
    assert values(score(file_of(("Which city is the capital?", "Paris")), replies))["majority_vote"] == 0


def test_a_limit_changes_no_mark():
    rocks = ["granite", "basalt", "marble", "slate"] * 3
    file = file_of(*((f"Which rock is sample {at}?", rock) for at, rock in enumerate(rocks)))
    replies = [
        f"It is {other}, near some {rock}." for rock, other in zip(rocks, ["slate"] * 3 + ["basalt"], strict=False)
    ]
    assert values(score(file, *replies * 3, limit=3))["match"] == 0
