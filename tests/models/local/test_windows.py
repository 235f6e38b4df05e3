"""A text is scored in windows of the length that the model was pretrained on, and one long text has an interval."""

import math
import random
import statistics

import pytest
import torch
from forking import fork, live, unchanged_files_count_as_upstream  # noqa: F401
from scipy import stats

import vlmeval

import making


def long_text(folder, words=400):
    draws = random.Random(0)
    text = " ".join(draws.choice(["pine", "the", "中国", "tree", "told"]) for _ in range(words))
    (folder / "book.txt").write_text(text, encoding="utf-8")
    return folder / "book.txt", text


def entry(model, file, **options):
    vlmeval.evaluate(model, file, out="run", overwrite=True, **options)
    return making.read_json("run/results.json")["tasks"]["book"]


@pytest.mark.parametrize(
    ("generation", "kind", "name", "window"),
    [("3", "T3", "pretrain_32.pth", 340), ("3", "T3", "full_sft_32.pth", 340), ("2", "T2", "pretrain_32.pth", 512)],
)
def test_the_default_window_is_the_generations(tmp_path, generation, kind, name, window):
    checkpoint = making.clone(tmp_path, making.minimind_weights(generation), kind, name)
    file, _ = long_text(tmp_path)
    by_default, named, whole = (entry(checkpoint, file, window=each) for each in (None, window, 32768))
    assert by_default["signature"] == named["signature"] and by_default["metrics"] == named["metrics"]
    assert by_default["metrics"]["bits_per_byte"]["value"] != whole["metrics"]["bits_per_byte"]["value"]


def test_a_changed_model_gets_its_baselines_window(tmp_path):
    checkpoint = fork(tmp_path, ("nn.functional.silu(", "nn.functional.relu("))
    file, _ = long_text(tmp_path)
    signatures = {entry(checkpoint, file, model_class=each)["signature"] for each in ("auto", "stock")}
    assert len(signatures) == 1 and "340" in signatures.pop()


def test_one_long_text_gets_the_interval_of_its_windows(tmp_path):
    checkpoint = fork(tmp_path)
    file, text = long_text(tmp_path)
    window = 100
    text += "a" * (-(len(making.tokenizer().encode(text)) + 1) % window)  # Equal windows give the textbook's interval.
    file.write_text(text, encoding="utf-8")
    ids = [1, *making.tokenizer().encode(text), 2]
    network = live(checkpoint)
    rows = [torch.tensor(ids[at : at + window + 1]) for at in range(0, len(ids) - 1, window)]
    losses = [torch.nn.functional.cross_entropy(network(row[None, :-1])["logits"][0], row[1:]).item() for row in rows]
    # As in lm-eval, the text's last window reaches back to be full. EOS is then scored after its own.
    full, closing = (
        torch.nn.functional.cross_entropy(network(row[None, :-1])["logits"][0], row[1:], reduction="none")
        for row in (torch.tensor(ids[-window - 2 : -1]), rows[-1])
    )
    losses[-1] = (full[1:].sum() + closing[-1]).item() / window
    margin = stats.t.ppf(0.975, len(losses) - 1) * statistics.stdev(losses) / math.sqrt(len(losses))

    found = entry(checkpoint, file, metric="loss", window=window)
    loss = found["metrics"]["loss"]
    mean = statistics.mean(losses)
    assert [loss["low"], loss["value"], loss["high"]] == pytest.approx([mean - margin, mean, mean + margin], abs=1e-4)
    assert (found["n"], found["clusters"]["count"]) == (1, len(losses))


def test_two_models_are_compared_on_one_long_text(tmp_path, cli):
    file, _ = long_text(tmp_path, words=3000)
    weights = making.minimind_weights()
    flatter = weights | {"model.norm.weight": weights["model.norm.weight"] / 2}
    for name, each in (("a", weights), ("b", flatter)):
        assert cli("run", making.clone(tmp_path / f"clone-{name}", each), file, "--out", name).status == 0
    assert cli("compare", "a", "b", "--out", "both").status == 0
    row = making.read_json("both/comparison.json")["tasks"]["book"]["pairs"][0]["rows"][0]
    assert row["clusters"]["count"] == 30 and row["difference"]["p"] < 0.001 and row["difference"]["high"] < 0
