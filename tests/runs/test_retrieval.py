import itertools
import json
import random
from pathlib import Path

import forking
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from transformers.models.siglip.modeling_siglip import SiglipVisionEmbeddings

import vlmeval
from vlmeval import Picture, Response, Sample, VlmevalError, scorer
from vlmeval.data.pictures import encode
from vlmeval.models.custom_code.forward import random_picture
from vlmeval.models.local.prefix_tree import PrefixTreePath
from vlmeval.records import Message, Request
from vlmeval.runs.blocks import in_blocks
from vlmeval.scoring.retrieval import block_responses

import harness
import making
from making import read_json, read_jsonl
from serving import chat_server

METRICS = ("picture_for_caption", "caption_for_picture")


def photo(number, format="PNG"):
    return encode(random_picture(number + 10, (8, 8)), format)


def caption(number):
    return f"the {number} " + "pine tree " * (1 + number % 3)


def row(content, *texts):
    turns = [{"role": role, "content": text} for role, text in zip(itertools.cycle(("user", "assistant")), texts)]
    return {"conversations": json.dumps(turns), "image_bytes": content}


def held_out(count=8, more=()):
    """In MiniMind-V's layout, with a question of its own in each row."""
    rows = [row(photo(n), f"<image>\nWhat is {n}?", caption(n)) | {"category": "ab"[n % 2]} for n in range(count)]
    pq.write_table(pa.Table.from_pylist([*rows, *more]), "held.parquet")
    return "held.parquet"


def retrieve(model, file, out="run", **options):
    return vlmeval.evaluate(model, file, method="retrieve", out=out, **options).tasks["held"]


def codes(entry):
    return {notice["code"]: notice.get("arguments") for notice in entry["notices"]}


@pytest.fixture(scope="module")
def unseeing(tmp_path_factory):
    checkpoint = making.vision_clone(tmp_path_factory.mktemp("unseeing"))
    weights = torch.load(checkpoint)
    torch.save({name: one * 0 if "vision_proj" in name else one for name, one in weights.items()}, checkpoint)
    return checkpoint


def test_the_scores_are_those_of_plain_losses_and_the_page_has_what_was_taken(vlm):
    entry = retrieve(vlm, held_out())
    pictures = [Picture(str(n), lambda n=n: photo(n)) for n in range(8)]
    requests = [
        Request("loss", (Message("user", f"<image>\nWhat is {n}?", (one,)), Message("assistant", caption(n))), True)
        for n in range(8)
        for one in pictures
    ]
    table = np.array([one.loglikelihoods[0] for one in harness.ask(vlm, *requests, plain=True)]).reshape(8, 8)
    picture_taken = table.argmax(1)
    caption_taken = (table - logsumexp(table, 1, keepdims=True)).argmax(0)

    assert harness.values(entry) == {
        "picture_for_caption": (picture_taken == range(8)).mean(),
        "caption_for_picture": (caption_taken == range(8)).mean(),
    }
    for n, line in enumerate(read_jsonl("run/samples/held.jsonl")):
        assert line.get("picture_taken") == (None if picture_taken[n] == n else pictures[picture_taken[n]].digest)
        assert line.get("caption_taken") == (None if caption_taken[n] == n else caption(caption_taken[n]))
    assert '"picture_taken": "' in Path("run/report.html").read_text(encoding="utf-8")
    assert "method=retrieve block=8" in entry["signature"] and entry["clusters"]["count"] == 1
    assert {entry["metrics"][name]["baseline"] for name in METRICS} == {1 / 8}
    assert entry["categories"]["category"]["a"]["n"] == 4


def test_a_model_that_does_not_look_gets_exactly_chance_and_can_be_compared(cli, vlm, unseeing, model_calls):
    command = ["run", unseeing, held_out(17), "--method", "retrieve", "--out", "blind", "--batch-size", 5]
    said = cli(*command, "--lang", "zh").said.replace(" ", "")
    assert "分不出这些图片" in said and "17张图片中有1张未计入" in said
    entry = read_json("blind/results.json")["tasks"]["held"]
    assert harness.values(entry) == dict.fromkeys(METRICS, 1 / 8)
    assert not any(entry["metrics"][name]["beats_baseline"] for name in METRICS)

    assert cli(*command).status == cli("report", "blind").status == 0 and len(model_calls) == 2 * 64
    assert read_json("blind/results.json")["tasks"]["held"]["metrics"] == entry["metrics"]
    retrieve(vlm, "held.parquet")
    assert cli("compare", "blind", "run", "--out", "both").status == 0
    [pair] = read_json("both/comparison.json")["tasks"]["held"]["pairs"]
    assert [(one["metric"], one["clusters"]["count"]) for one in pair["rows"][:2]] == [(name, 2) for name in METRICS]
    assert not pair["flips"]  # A tie is neither right nor wrong.


@pytest.fixture
def encoded(monkeypatch):
    """How many pictures each pass of the vision encoder took."""
    counts, forward = [], SiglipVisionEmbeddings.forward

    def counting(self, pixel_values, **more):
        counts.append(len(pixel_values))
        return forward(self, pixel_values, **more)

    monkeypatch.setenv("VLMEVAL_CACHE", "off")
    monkeypatch.setattr(SiglipVisionEmbeddings, "forward", counting)
    return counts


def test_a_block_encodes_as_its_loss_does_and_reads_under_eight_times_the_tokens(vlm, encoded, monkeypatch):
    read, forward = [], PrefixTreePath._forward
    monkeypatch.setattr(
        PrefixTreePath, "_forward", lambda self, ids, *more: read.append(len(ids)) or forward(self, ids, *more)
    )
    vlmeval.evaluate(vlm, held_out(), out="loss")
    pictures, tokens = sum(encoded), sum(read)
    del encoded[:], read[:]
    retrieve(vlm, "held.parquet")
    assert 8 <= sum(encoded) == pictures < 16
    assert sum(read) < 4 * tokens  # A picture's tokens are read once too.


def test_a_users_class_encodes_each_picture_once_though_it_changes_the_features_in_place(tmp_path, encoded):
    change = ("last_hidden_state", "last_hidden_state.add_(torch.arange(16))")
    checkpoint = forking.fork(tmp_path / "fork", change, sees=True)
    network = forking.live(checkpoint, sees=True)
    passes = {}
    for name, plain in (("plain", True), ("once", False)):
        encoded.clear()
        retrieve(network, held_out(4), name, tokenizer=making.tokenizer(), plain=plain)
        passes[name] = sum(encoded)
    assert passes["plain"] - passes["once"] == 16 - 4
    harness.assert_same_run("plain", "once")
    assert "forward" not in vars(network.vision_encoder)


def test_a_picture_is_ranked_once_by_its_longest_row(vlm, model_calls):
    more = [
        row(making.png("black"), "No picture here.", "None seen."),
        row(photo(0), "<image>Again?", "A second and longer caption."),
        row(photo(1), "<image>Any cat?", "No."),
        row(photo(7), "<image>First?", "the first reply", "Then?", "A later reply."),
    ]
    entry = retrieve(vlm, held_out(3, more))
    assert {request.messages[-1].text for request in model_calls} == {
        "A second and longer caption.",
        caption(1),
        caption(2),
        "the first reply",
    }
    assert entry["protocol"]["block"] == 4 and entry["metrics"][METRICS[0]]["chance"] == 1 / 4
    assert (codes(entry)["not-captions"]["count"], codes(entry)["pictures-repeated"]["count"]) == (1, 2)
    assert "unplaced-pictures" not in codes(entry)  # It is the same row.


def test_a_benchmark_and_a_file_of_captions_are_one_task(vlm, tmp_path):
    task = harness.task("coco_caption")
    rows = [
        {"question_id": str(n), "image": {"bytes": photo(n), "path": None}, "answer": [caption(n), "A photo."]}
        for n in range(3)
    ]
    root = making.copy_of(tmp_path / "data", task.sources[0], rows)
    [question] = {one.prompt for one in task.samples(rows)}
    for n in range(3):
        Path(f"{n}.png").write_bytes(photo(n))
    listed = [{"image": f"{n}.png", "question": question, "answers": [caption(n), "A photo."]} for n in range(3)]
    file = making.jsonl(Path("held.jsonl"), listed)
    vlmeval.evaluate(vlm, [task.name, file], method="retrieve", metric="caption", data_root=root, out="run")
    ours, theirs = (read_jsonl(f"run/samples/{name}.jsonl") for name in ("held", task.name))
    for one, other in zip(ours, theirs, strict=True):
        assert one == other | {"loglikelihoods": pytest.approx(other["loglikelihoods"], abs=1e-3)}
    assert [line["references"] for line in ours] == [[caption(n).strip()] for n in range(3)]


def test_a_long_caption_is_scored_as_far_as_it_fits_beside_every_picture(unseeing):
    entry = retrieve(unseeing, held_out(1, [row(photo(1), "<image>What?", "pine " * 300)]), max_length=150)
    assert harness.values(entry) == dict.fromkeys(METRICS, 1 / 2)
    assert codes(entry)["rows-cut"] == {"count": 1, "total": 2} and not entry["counts"]["error"]


def test_what_cannot_apply_is_refused(cli, vlm, llm, tmp_path):
    def refusal(model, file, *options):
        outcome = cli("run", model, file, "--method", "retrieve", *options)
        assert outcome.status == 2
        return outcome.said

    assert "pictures with their captions" in refusal(vlm, making.picture_questions(tmp_path))
    assert "two items or more" in refusal(vlm, held_out(1))
    file = held_out(2)
    assert "text-only" in refusal(llm, file)
    assert "needs no control" in refusal(vlm, file, "--blind")
    assert "needs no control" in refusal(vlm, file, "--control", "wrong-picture")
    for option in ("--shots", "--samples", "--max-new-tokens"):
        assert f"{option} is for" in refusal(vlm, file, option, 2)
    with chat_server(lambda *_: "A") as url:
        assert "Load it here" in refusal(url, file)


def sample(number, text, content=None, *more):
    picture = Picture(str(number), lambda: content or photo(number))
    return Sample(str(number), "Describe it.", (text, *more), pictures=(picture,))


def groups(samples, limit=None):
    return {frozenset(one.extra["block"]) for one in in_blocks(samples, limit).samples}


@settings(max_examples=30)
@given(st.lists(st.integers(0, 11), min_size=2, max_size=40).filter(lambda classes: len(set(classes)) > 1))
def test_blocks_are_of_one_size_with_different_captions_whatever_the_order(classes):
    samples = [sample(n, f"Class {name}" + "." * (n % 2)) for n, name in enumerate(classes)]
    blocks = groups(samples)
    [size] = {len(block) for block in blocks}
    assert all(len({classes[int(name)] for name in block}) == size for block in blocks)
    left_over = sum(notice.arguments["count"] for notice in in_blocks(samples, None).notes)
    assert len(frozenset.union(*blocks)) == len(blocks) * size == len(samples) - left_over
    assert groups(samples[::-1]) == blocks
    limited = groups(samples, size + 1)
    assert limited <= blocks and len(limited) == min(2, len(blocks))


@pytest.mark.parametrize(
    ("counts", "size", "blocks"), [([1] * 15, 8, 1), ([1] * 5, 5, 1), ([6, 6, 6], 3, 6), ([20, 20, 1], 2, 20)]
)
def test_a_rare_class_does_not_leave_most_pictures_out(counts, size, blocks):
    classes = [str(name) for name, count in enumerate(counts) for _ in range(count)]
    assert [len(block) for block in groups(list(itertools.starmap(sample, enumerate(classes))))] == [size] * blocks


def test_neither_a_copy_nor_a_shared_caption_is_a_rival():
    for twins in ([sample(0, "a"), sample(1, "b", photo(0, "BMP"))], [sample(0, "a"), sample(1, "b", None, "A.")]):
        [block] = groups([*twins, sample(2, "c")])
        assert len(block) == 2 and "2" in block
        with pytest.raises(VlmevalError, match="differ in both"):
            groups(twins)


def figures(table, dtype="float32", changed=None):
    ids = [str(n) for n in range(len(table))]
    rows = [[Response(loglikelihoods=(value,), token_counts=(100,)) for value in values] for values in table]
    rows[0][1] = changed or rows[0][1]
    responses = block_responses(ids, rows, dtype)
    samples = [Sample(name, "", (name,), extra={"block": ids}) for name in ids]
    return harness.figures(scorer("retrieval"), samples, responses), [one.error for one in responses]


def test_the_prior_is_taken_out_of_a_captions_likelihood():
    # The first caption is the likeliest under every picture, and the third is likelier under the first picture.
    table = [[-1, -2, -2], [-30, -20, -30], [-50, -60, -51]]
    assert figures(table)[0] == {"picture_for_caption": 2 / 3, "caption_for_picture": 2 / 3}
    table[2][0] = -60
    assert figures(table)[0] == dict.fromkeys(METRICS, 1)


@pytest.mark.parametrize(("dtype", "noise", "signal"), [("float32", 1e-4, 3e-3), ("bfloat16", 1.7, 6)])
def test_rounding_is_a_tie_and_a_weak_models_small_differences_are_not(dtype, noise, signal):
    draws = random.Random(0)
    table = np.array([[-300 - 7 * n + draws.uniform(0, noise) for _ in range(8)] for n in range(8)])
    assert figures(table.tolist(), dtype)[0] == dict.fromkeys(METRICS, 1 / 8)
    table += np.diag([signal, *[1.1 * noise] * 7])
    assert figures(table.tolist(), dtype)[0]["picture_for_caption"] == 1


@pytest.mark.parametrize("changed", [Response(error="Broken."), Response(loglikelihoods=(-1,), token_counts=(60,))])
def test_a_failure_or_an_unequal_cut_fails_its_whole_block(changed):
    assert all(figures([[-5, -9], [-9, -5]], changed=changed)[1])
