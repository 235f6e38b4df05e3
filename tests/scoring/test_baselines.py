"""A score is held against the best rule that reads no question."""

import math
import random
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import pytest
from scipy import stats

import vlmeval
from vlmeval import Sample
from vlmeval.analysis.baselines import against_rule
from vlmeval.scoring import baselines
from vlmeval.scoring.metrics import Metric, Score
from vlmeval.scoring.statistics import Tally, is_better_than
from vlmeval.store.results import Estimate

import making
from harness import scored
from making import read_json


def entry_for(rows, replies, **options):
    file = making.jsonl(Path("q.jsonl"), [{"question": f"Question {n}?"} | row for n, row in enumerate(rows)])
    return scored(file, dict(enumerate(replies)), Path("run"), overwrite=True, **options)


def baseline(figure):
    return figure["baseline_rule"], pytest.approx(figure["baseline"]), figure["beats_baseline"]


@pytest.mark.parametrize("gained", [0, 5, 6, 12])
def test_the_verdict_is_the_intervals_against_the_commonest_answer(gained):
    answers = ["yes"] * 28 + ["no"] * 12
    replies = ["yes"] * (40 - gained) + ["no"] * gained
    figure = entry_for([{"answer": answer} for answer in answers], replies)["metrics"]["exact_match"]
    beats = stats.binomtest(28 + gained, 40).proportion_ci(method="wilson").low > 0.7
    assert baseline(figure) == ("commonest-answer", 0.7, beats) and figure["chance"] == 0.5
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert ('class="bar clear"' in page) == beats and "always the commonest answer" in page


@pytest.mark.parametrize(
    ("yes", "items", "right", "word", "code"),
    [
        (21, 40, 30, "yes", None),
        (20, 40, 22, "no", "at-chance"),
        (20, 40, 8, "worse", "below-chance"),
        (36, 40, 22, "worse", "worse-than-baseline"),
        (3, 6, 4, "too few", "baseline-untested"),
    ],
)
def test_the_words_fit_the_interval(yes, items, right, word, code):
    answers = ["yes"] * yes + ["no"] * (items - yes)
    other = {"yes": "no", "no": "yes"}
    replies = [other[answer] if n < items - right else answer for n, answer in enumerate(answers)]
    entry = entry_for([{"answer": answer} for answer in answers], replies)
    assert {notice["code"] for notice in entry.get("notices", [])} - {"constant-answer"} == {code} - {None}
    assert f"% | {word} |" in Path("run/report.md").read_text(encoding="utf-8")
    assert ("worse than the baseline" in Path("run/report.html").read_text(encoding="utf-8")) == (word == "worse")


def test_a_guesser_is_seldom_called_better_or_worse_and_no_interval_above_is_denied():
    draws = random.Random(0)
    metric = Metric.mean("acc")

    def tally(marks):
        return Tally(("n", "acc"), np.array([[1.0, mark] for mark in marks]))

    found = Counter()
    for _ in range(300):
        answers = draws.choices("ABCD", k=40)
        commonest = max("ABCD", key=answers.count)
        by_rule = tally(answer == commonest for answer in answers)
        found[against_rule(metric, by_rule, tally(one == draws.choice("ABCD") for one in answers), 0.25, False)] += 1
    assert found["better"] + found["worse"] <= 0.05 * 300
    for right in range(1, 41):
        standing = against_rule(metric, by_rule, tally(n < right for n in range(40)), 0.25, False)
        is_above = stats.binomtest(right, 40).proportion_ci(method="wilson").low > answers.count(commonest) / 40
        may_be_luck = stats.binomtest(right, 40, answers.count(commonest) / 40, "greater").pvalue >= 0.05
        assert standing in (["too few" if may_be_luck else "better"] if is_above else ["not shown", "worse"])


def test_a_category_that_one_guess_gets_whole_has_no_baseline():
    rows = [{"answer": ("yes", "no")[n % 2], "category": "mixed"} for n in range(40)]
    rows += [{"answer": answer, "category": f"all {answer}"} for answer in ["yes"] * 4 + ["no"] * 3]
    categories = entry_for(rows, [row["answer"] for row in rows])["categories"]["category"]
    levels = {name: msgspec.convert(part["metrics"]["match"], Estimate).level for name, part in categories.items()}
    assert levels == {"mixed": 0.5, "all yes": None, "all no": None}


@pytest.mark.parametrize(("items", "beats"), [(2, False), (4, False), (5, True)])
def test_an_error_rate_needs_five_items_to_beat_its_baseline(items, beats):
    words = ["hello", "world", "quick", "zebra", "jumpy"][:items]
    figure = entry_for([{"answer": word} for word in words], words, metric="cer")["metrics"]["cer"]
    assert (figure["value"], figure["beats_baseline"]) == (0, beats)


def test_no_rule_knows_a_class_under_another_name():
    rows = [{"answer": answer, "category": name} for answer, name in (("cat", "猫"), ("dog", "狗")) * 20]
    assert entry_for(rows, ["?"] * 40)["metrics"]["match"]["baseline"] == 0.5


def test_one_right_answer_does_not_beat_a_rule_that_got_none():
    rows = [{"answer": "cat" if n % 4 else "dog", "category": "pets"} for n in range(40)]
    rows += [{"answer": colour, "category": "colours"} for colour in ("red", "blue", "green", "black")]
    figure = entry_for(rows, ["red"] * 44)["categories"]["category"]["colours"]["metrics"]["match"]
    assert (figure["value"], figure["beats_baseline"], figure["too_few_to_tell"]) == (0.25, False, True)


def test_each_kind_of_question_has_its_own_commonest_answer():
    rows = [{"answer": answer, "category": "count"} for answer in "2223"]
    rows += [{"answer": answer, "category": "colour"} for answer in ["red"] * 5 + ["blue"]]
    entry = entry_for(rows, ["2"] * 10)
    assert baseline(entry["metrics"]["exact_match"]) == ("commonest-answer-by-category", 0.8, False)
    assert entry["categories"]["category"]["count"]["metrics"]["exact_match"]["baseline"] == 0.75


def test_small_categories_do_not_flatter_the_rule():
    draws = random.Random(0)
    samples = [
        Sample(str(n), "", choices=tuple("ABCD"), gold=draws.randrange(4), categories={"subject": str(n % 50)})
        for n in range(1000)
    ]
    responses = next(baselines.for_choices(samples, ranked=False)).responses
    assert sum(one.text == sample.answers[0] for one, sample in zip(responses, samples, strict=True)) < 290


def test_an_error_rate_is_held_against_saying_nothing():
    rows = [{"answer": word} for word in ("a", "b", "c", "d", "e", "f", "g", "a very long text")]
    assert baseline(entry_for(rows, ["zzzzzzzz"] * 8, metric="cer")["metrics"]["cer"])[1:] == (0.9, False)


def test_the_longest_choice(llm):
    rows = [
        {"question": f"Q{n}", "choices": ["a", f"long {n}"][:: (-1) ** n], "answer": f"long {n}"} for n in range(20)
    ]
    rows.append({"question": "A tie", "choices": ["x", "y"], "answer": "y"})
    metrics = vlmeval.evaluate(llm, making.jsonl(Path("q.jsonl"), rows)).tasks["q"]["metrics"]
    assert baseline(metrics["acc"]) == ("longest-choice", 20.5 / 21, False)
    assert "baseline" not in metrics["gold_prob"]


def test_a_uniform_model_counts_tokens(cli, llm):
    # The made tokenizer has a token for each byte, so a Chinese character costs three.
    rows = [{"question": f"Q{n}", "choices": ["ab", "猫狗"][:: (-1) ** n], "answer": "ab"} for n in range(20)]
    rows = [
        row | {"choices": [f"{choice}{n}" for choice in row["choices"]], "answer": f"ab{n}"}
        for n, row in enumerate(rows)
    ]
    texts = Path("t.txt")
    texts.write_text("\n\n".join(f"Text {n}." for n in range(9)), encoding="utf-8")
    tasks = vlmeval.evaluate(llm, [making.jsonl(Path("q.jsonl"), rows), texts], out="run").tasks
    assert baseline(tasks["q"]["metrics"]["acc"]) == ("uniform-model", 1, False)
    assert baseline(tasks["t"]["metrics"]["bits_per_byte"])[:2] == ("uniform-model", math.log2(making.VOCABULARY))
    loss = vlmeval.evaluate(llm, texts, metric="loss").tasks["t"]["metrics"]["loss"]
    assert loss["baseline"] == pytest.approx(math.log(making.VOCABULARY))
    assert loss["low"] > loss["baseline"] and loss["worse_than_baseline"] and not loss["beats_baseline"]

    journal = Path("run/journal/tasks/q.responses.jsonl")  # The first release counted no choice's tokens.
    making.jsonl(journal, [line | {"token_counts": []} for line in making.read_jsonl(journal)])
    cli("report", "run")
    assert read_json("run/results.json")["tasks"]["q"]["metrics"]["acc"]["baseline_rule"] == "chance"


def test_worked_solutions_are_counted_by_their_answers(tmp_path):
    rows = [{"question": f"Q{n}", "answer": f"Working {n}\n#### {max(n, 2)}"} for n in range(4)]
    making.copy_of(tmp_path, vlmeval.catalog.registered()["gsm8k"].sources[0], rows[::-1])
    entry = scored("gsm8k", dict.fromkeys(range(4), "9"), Path("run"), data_root=tmp_path, shots=0)
    assert entry["metrics"]["exact_match,flexible-extract"]["baseline"] == 0.75


@pytest.mark.parametrize(("right", "items"), [(2, 2), (3, 3), (3, 4), (4, 4), (9, 20), (10, 20)])
def test_chance_is_beaten_by_the_binomial_tail(right, items):
    metric = Metric.mean("acc")
    tally = Tally.of([Score({"acc": n < right}, "") for n in range(items)], list(map(str, range(items))))
    assert is_better_than(0.25, metric, tally) == (stats.binom.sf(right - 1, items, 0.25) < 0.05)


def test_a_rule_borrows_the_wording_that_a_task_wants():
    making.jsonl(Path("d.jsonl"), [{"q": f"Q{n}", "a": "yes" if n % 4 else "no"} for n in range(40)])
    Path("t.yaml").write_text(
        "task: t\ndataset_path: json\ndataset_kwargs: {data_files: {test: d.jsonl}}\ntest_split: test\n"
        "output_type: generate_until\ndoc_to_text: q\ndoc_to_target: a\nmetric_list: [{metric: exact_match}]\n"
        "filter_list: [{name: f, filter: [{function: regex, regex_pattern: 'answer is (yes|no)'}]}]\n",
        encoding="utf-8",
    )
    replies = {n: f"So {n}: the answer is {'yes' if n < 20 else 'no'}" for n in range(40)}
    figure = scored(Path("t.yaml"), replies, Path("run"))["metrics"]["exact_match,f"]
    assert baseline(figure) == ("commonest-answer", 0.75, False)


def test_a_reply_that_holds_every_answer_beats_nothing():
    rows = [{"answer": colour} for colour in ["red", "blue", "green", "black"] * 10]
    figure = entry_for(rows, ["red blue green black"] * 40, metric="contains")["metrics"]["contains"]
    assert baseline(figure) == ("commonest-reply", 1, False)


@pytest.mark.parametrize(
    ("answers", "level"),
    [(["yes", "yes", "no", "2", "2", "3", "red", "red", "blue"], 6 / 9), (["yes", "yes", "no", "maybe"], 2 / 4)],
)
def test_a_sheet_with_no_categories_is_divided_by_its_kinds_of_answer(answers, level):
    rows = [{"answer": answer} for answer in answers * 10]
    assert entry_for(rows, ["?"] * len(rows))["metrics"]["exact_match"]["baseline"] == pytest.approx(level)


ENGLISH = {
    ("Is there a {}?",): ["yes", "no"],
    ("How many {}s are there?",): ["2", "1", "3", "4"],
    ("In which year was the {} made?",): ["1990", "2000", "2010"],
    ("What colour is the {}?", "Which hue has the {}?"): ["red", "blue", "orange", "black"],
    ("What shape is the {}?", "Name the form of the {}."): ["circle", "square", "triangle"],
    ("Which side is the {} on?",): ["left"],
    ("What is the {} made of?",): ["wood"],
    ("What fruit is on the {}?",): ["orange", "apple", "pear"],
}
CHINESE = {
    ("图中有{}吗？",): ["有", "没有"],
    ("{}是什么颜色的？",): ["红色", "蓝色", "绿色", "黑色"],
    ("{}是什么形状？",): ["圆形", "方形", "三角形"],
    ("{}上是什么动物？",): ["猫", "狗", "鸟", "马"],
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kinds", "things"), [(ENGLISH, ["car", "cup", "box", "hat", "bag"]), (CHINESE, "车杯盒帽包")])
def test_knowing_each_questions_kind_beats_nothing_and_knowing_the_answers_does(kinds, things, seed):
    draws = random.Random(seed)
    rows, guesses, known = [], [], []
    for n in range(150):
        wordings, answers = draws.choice(list(kinds.items()))
        answer = draws.choice([answers[0], *answers])
        question = draws.choice(wordings).format(draws.choice(things))
        rows.append({"image": f"{n}.png", "question": question, "answer": answer})
        guesses.append(answers[0])
        known.append(answer if draws.random() < 0.8 else draws.choice(answers))
    assert not entry_for(rows, guesses)["metrics"]["exact_match"]["beats_baseline"]
    assert entry_for(rows, known)["metrics"]["exact_match"]["beats_baseline"]


def test_a_word_that_gives_its_label_away_marks_no_kind():
    words = {"sports": ["goal", "match"], "money": ["bank", "loan"], "science": ["atom", "cell"]}
    rows = [{"question": f"{word} {n}", "answer": label} for label in words for word in words[label] for n in range(20)]
    assert entry_for(rows, ["?"] * 120)["metrics"]["exact_match"]["baseline"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("ranked", [True, False])
def test_the_commonest_answer_is_known_wherever_it_is_listed(ranked):
    pairs = [("red", "tan") if n % 4 else ("tan", "red") for n in range(40)]  # The right one is first.
    if ranked:
        samples = [Sample(str(n), "", choices=pair, gold=0) for n, pair in enumerate(pairs)]
    else:
        samples = [
            Sample(str(n), "", choices=("A", "B"), gold=n % 2, extra={"options": pair[:: (-1) ** n]})
            for n, pair in enumerate(pairs)
        ]
    scoring = vlmeval.scorer("acc" if ranked else "choice")
    rules = baselines.for_choices(samples, ranked)
    assert max(sum(score.counts["acc"] for score in rule.scores(scoring, samples)) for rule in rules) == 30


def test_a_scorer_that_fails_on_a_guess_keeps_its_score_and_gets_no_verdict(cli, monkeypatch):
    def score(sample, response):
        return Score({"right": response.text.split("=")[1] == sample.answers[0]}, response.text)

    samples = [Sample(str(n), f"Q{n}", ("ab"[n % 4 == 0],)) for n in range(40)]
    task = vlmeval.Task("mine", "Mine", (), lambda: samples, vlmeval.Scorer(score, (Metric.mean("right"),)))
    monkeypatch.setitem(vlmeval.catalog.registered(), "mine", task)
    entry = scored("mine", {sample.id: f"{sample.id}={sample.answers[0]}" for sample in samples}, Path("run"))
    assert entry["metrics"]["right"]["value"] == 1 and "beats_baseline" not in entry["metrics"]["right"]
    for said in (" ".join(entry["warnings"]), cli("compare", "run", "run").said):
        assert "baseline of mine" in said and "IndexError" in said
