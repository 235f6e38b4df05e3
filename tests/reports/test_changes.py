"""What a comparison opens with, and which items it says have changed."""

from pathlib import Path

import numpy as np
import pytest

import vlmeval
from vlmeval.analysis import changed_items
from vlmeval.analysis.comparison import compare
from vlmeval.reports import changes, comparison

import making
from comparing import first, joined, run_of, swept
from harness import scored


def said(compared):
    return [finding.text for finding in changes.findings(compared)]


def test_seven_tasks_open_with_the_largest_change_and_fit_a_screen(capsys):
    same = dict.fromkeys("defg", first(20))
    even, odd = [n % 2 == 0 for n in range(40)], [n % 2 == 1 for n in range(40)]
    runs = run_of("old", gain=first(10), loss=first(38), mixed=even, **same)
    compared = compare([runs, run_of("new", gain=first(24), loss=first(8), mixed=odd, **same)])
    loss, gain, mixed, rest, _ = said(compared)
    assert loss.startswith("loss: worse, match 95.0% → 20.0%, -75.0") and gain.startswith("gain: better, match 25.0%")
    assert mixed.startswith("mixed: no detectable difference")
    assert "a 100.0% → 0.0% (worse); b 0.0% → 100.0% (better)" in mixed
    assert rest.startswith("d, e, f, g, average: no detectable difference")

    comparison.show(compared, None)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 40 and lines[1].startswith("- loss: worse") and "--out" in lines[-1]
    comparison.show(compared, None, verbose=True)
    assert "Broken: 30" in capsys.readouterr().out
    assert "\n- loss: worse" in "\n".join(list(comparison._markdown_blocks(compared))[:2])


def test_the_luckiest_of_many_categories_is_no_finding():
    names = [f"subject_{n}" for n in range(12)]
    before, after = np.random.default_rng(0).random((2, 96)) < 0.5
    before[::12], after[::12] = False, True  # All eight of one are fixed, for which p alone is 2/256.
    compared = compare([run_of("old", names, q=before), run_of("new", names, q=after)])
    assert compared.tasks["q"].pairs[0].rows[1].difference.p == pytest.approx(2 / 256)
    assert said(compared)[0].startswith("q: no detectable difference.") and "subject" not in " ".join(said(compared))


def test_a_slow_decline_is_found_and_a_lucky_best_is_not():
    slow = swept(40, 35, 30, 25)
    assert "worse" not in [pair.rows[0].verdict for pair in slow.tasks["q"].step_pairs]
    assert said(slow)[0] == "q: the last is worse than the best, 62.5% at step400 against 100.0% at step100."
    # Seven broken items give p = 2/128. That is doubled for the categories, and again for the two earlier checkpoints.
    lucky = compare([Path("step400"), run_of("step500", q=first(32)), run_of("step600", q=first(25))], is_sweep=True)
    assert lucky.tasks["q"].since_best.rows[0].corrected_p == pytest.approx(8 / 128)
    assert not any("than the best" in text for text in said(lucky))


def test_a_category_that_declines_slowly_under_a_flat_total_is_named():
    def step(at):
        return [n // 2 < (16 + 3 * at if n % 2 == 0 else 40 - 3 * at) for n in range(80)]

    compared = compare([run_of(f"step{at}", q=step(at)) for at in range(6)], is_sweep=True)
    assert "b 100.0% → 62.5% (worse)" in said(compared)[0]


def test_a_collapse_is_found_once_from_the_best_and_not_again_from_the_first():
    found = said(swept(35, 38, 25, 12))
    assert "at step400 against 95.0% at step200" in found[0] and not any("step100 → step400" in text for text in found)


@pytest.mark.parametrize(("right", "standing"), [((4, 4), "worse"), ((10, 24), "not shown")])
def test_an_average_is_worse_only_if_lucky_rules_do_not_explain_it(right, standing):
    """Always yes gets 60%, and chance 50%. The second average is 42.5%, and its interval holds only chance."""
    answers = ["yes", "no", "yes", "no", "yes"] * 8
    for task, count in zip("pq", right, strict=True):
        rows = [{"question": f"{task}{n}?", "answer": answer} for n, answer in enumerate(answers)]
        replies = {n: answer if n < count else {"yes": "no", "no": "yes"}[answer] for n, answer in enumerate(answers)}
        scored(making.jsonl(Path(f"{task}.jsonl"), rows), replies, Path(f"run-{task}"))
    runs = [joined(run, {task: Path(f"run-{task}") for task in "pq"}) for run in "ab"]
    average = compare(runs, labels=["a", "b"]).average.first_score
    assert average.high < average.baseline == pytest.approx(0.6) and average.standing == standing


def test_only_a_change_between_right_and_wrong_is_a_flip():
    """VQA gives a third for each of the people who agree."""
    answers = ["cat"] * 9 + ["dog"]
    file = making.jsonl(Path("q.jsonl"), [{"question": f"{n}?", "answer": answers} for n in range(5)])
    for name, replies in (("old", "cat cat dog bus dog"), ("new", "bus dog bus cat dog")):
        scored(file, dict(enumerate(replies.split())), Path(name), metric="vqa_accuracy")
    [pair] = compare([Path("old"), Path("new")]).tasks["q"].pairs
    assert {flip.id: flip.change for flip in pair.flips} == {"0": "broken", "3": "fixed"}
    assert [(item.id, item.change) for item in pair.moves.items] == list(
        zip("0312", ["fell", "rose", "fell", "fell"], strict=True)
    )
    assert pair.moves.items[2].values == pytest.approx((1, 0.3))


@pytest.mark.parametrize("kind", ["T3", "T2"])
def test_the_rows_whose_loss_moved_most_are_listed(llm, kind, tmp_path, monkeypatch, capsys):
    """A loss for each token means nothing across tokenizers, so the rows then move in bits per byte."""
    monkeypatch.setattr(changed_items, "MOST_MOVES", 2)
    turns = [
        [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "ab"[n % 2] * n}] for n in range(1, 9)
    ]
    file = making.jsonl(Path("sft.jsonl"), [{"conversations": one} for one in turns])
    other = making.clone(tmp_path, making.minimind_weights(kind[1], seed=1), kind)
    values = []
    for name, model in (("old", llm), ("new", other)):
        vlmeval.evaluate(model, file, out=name)
        counts = [line["scores"] for line in making.read_jsonl(f"{name}/samples/sft.jsonl")]
        units = [one["tokens"] if kind == "T3" else one["bytes"] * np.log(2) for one in counts]
        values.append(-np.array([one["loglikelihood"] for one in counts]) / units)
    gaps = values[1] - values[0]
    rose, fell = ([at for at in np.argsort(-abs(gaps)) if gaps[at] * sign > 0] for sign in (1, -1))

    compared = compare([Path("old"), Path("new")], allow_different=True)
    [pair] = compared.tasks["sft"].pairs
    assert not pair.flips and (pair.moves.rose, pair.moves.fell) == (len(rose), len(fell))
    kept = {int(item.id): item.values[1] - item.values[0] for item in pair.moves.items}
    assert kept == pytest.approx({at: gaps[at] for at in rose[:2] + fell[:2]})
    comparison.show(compared, None)
    assert f"{gaps[abs(gaps).argmax()]:+.3f}" in capsys.readouterr().out


def test_a_difference_of_objects_is_named_in_the_readers_language(cli):
    file = making.jsonl(Path("q.jsonl"), [{"question": "?", "objects": ["dog", "cat"]}])
    for objects in ("coco", "labels"):
        scored(file, {0: "a dog"}, Path(objects + "-run"), metric="chair", objects=objects)
    refused = cli("compare", "coco-run", "labels-run", "--lang", "zh").said
    assert "--objects：前者为 coco" in refused and "data" not in refused and "alike" not in refused
