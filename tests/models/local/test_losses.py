"""A loss equals a plain masked cross-entropy, on both paths and under each kind of template."""

import io
import json
import math
from pathlib import Path

import pandas
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import vlmeval
from vlmeval.data.user_files import training
from vlmeval.models.local.backend import LocalBackend
from vlmeval.models.opening import open_model
from vlmeval.records import Message, Request
from vlmeval.settings import Settings

import making
from harness import ask, in_order, picture
from making import read_jsonl

TALK = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Name the tree."},
    {"role": "assistant", "content": "Oak."},
    {"role": "user", "content": "中国 has?"},
    {"role": "assistant", "content": "the 中国 pine"},
]
SPACED = (
    "{% for m in messages %}{{ m.role }}: {{ m.content | trim }}{{ '<|im_end|>' if m.role == 'assistant' }}\n"
    "{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
)
# As Qwen3's does, it gives a think block to the last turn alone.
THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' and loop.last %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)
UNENDED = "{% for m in messages %}{{ m.role }}>{{ m.content }}#{% endfor %}"


def cross_entropy(network, tokenizer, written):
    """Of a text in which what is scored stands between « and »."""
    ids, labels = [], []
    for at, piece in enumerate(written.replace("»", "«").split("«")):
        tokens = tokenizer.encode(piece, add_special_tokens=False)
        ids += tokens
        labels += tokens if at % 2 else [-100] * len(tokens)
    with torch.no_grad():
        logits = network(torch.tensor([ids])).logits[0, :-1]
    targets = torch.tensor(labels[1:])
    nats = torch.nn.functional.cross_entropy(logits, targets, reduction="sum").item()
    return {
        "loglikelihood": -nats,
        "tokens": int((targets >= 0).sum()),
        "right_tokens": int((logits.argmax(1) == targets).sum()),
    }


def counts(model, rows, tmp_path, **options):
    """Each row's, which the two paths must agree on."""
    file = making.jsonl(tmp_path / "held.jsonl", rows)
    found = []
    for plain in (False, True):
        results = vlmeval.evaluate(model, file, out="run", plain=plain, overwrite=True, **options)
        assert results.tasks["held"]["execution"]["path"].startswith("plain") == plain
        found.append([line["scores"] for line in read_jsonl("run/samples/held.jsonl")])
    assert found[0] == [pytest.approx(row, abs=1e-3) for row in found[1]]
    return found[0]


def stock(tmp_path, template):
    folder = making.stock_model(tmp_path / "model")
    tokenizer = making.tokenizer(template=template)
    (folder / "chat_template.jinja").unlink()
    tokenizer.save_pretrained(folder)
    return folder, transformers.AutoModelForCausalLM.from_pretrained(folder), tokenizer


def chat_ml(first, second, after="»\n"):
    return (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nName the tree.<|im_end|>\n"
        f"<|im_start|>assistant\n{first}<|im_end|>{after}<|im_start|>user\n中国 has?<|im_end|>\n"
        f"<|im_start|>assistant\n{second}<|im_end|>{after}"
    )


@pytest.mark.parametrize(
    ("template", "written"),
    [
        (making.TEMPLATE, chat_ml("«Oak.", "«the 中国 pine")),
        (THINKING, chat_ml("«Oak.", "<think>\n\n</think>\n\n«the 中国 pine")),
        (  # " t" is one token, which begins in the header.
            SPACED,
            "system: Be brief.\nuser: Name the tree.\nassistant: «Oak.<|im_end|>»\nuser: 中国 has?\n"
            "assistant:« the 中国 pine<|im_end|>»\n",
        ),
        (UNENDED, "system>Be brief.#user>Name the tree.#assistant>«Oak.»#user>中国 has?#assistant>«the 中国 pine»#"),
        (None, "Be brief.\nName the tree.\n«Oak.<|im_end|>»中国 has?\n«the 中国 pine<|im_end|>»"),
    ],
)
def test_the_assistants_tokens_are_scored_through_their_end(tmp_path, template, written):
    folder, network, tokenizer = stock(tmp_path, template)
    [found] = counts(folder, [{"messages": TALK}], tmp_path)
    assert found == pytest.approx(cross_entropy(network, tokenizer, written) | {"bytes": 4 + 15}, abs=1e-3)


def test_reasoning_is_scored_where_the_template_writes_it_and_named_where_not(tmp_path):
    rows = [{"messages": [*TALK[:-1], TALK[-1] | {"reasoning_content": "Hmm."}]}]
    folder, network, tokenizer = stock(tmp_path, THINKING)
    expected = cross_entropy(network, tokenizer, chat_ml("«Oak.", "«<think>\nHmm.\n</think>\n\nthe 中国 pine"))
    assert counts(folder, rows, tmp_path)[0]["loglikelihood"] == pytest.approx(expected["loglikelihood"], abs=1e-3)

    rows[0]["tools"] = [{"name": "add"}]
    rows[0]["messages"][2] = TALK[2] | {"tool_calls": [{"name": "add", "arguments": {}}]}
    counts(stock(tmp_path, making.TEMPLATE)[0], rows, tmp_path)
    notices = making.read_json("run/results.json")["tasks"]["held"]["notices"]
    assert [one["arguments"]["part"] for one in notices if one["code"] == "no-place"] == [
        "tools",
        "tool calls",
        "reasoning",
    ]


@pytest.fixture(scope="module")
def loaded(vlm):
    with open_model(vlm, Settings()) as backend:
        return backend.model


def test_minimind_scores_as_its_trainer_does(tmp_path, loaded):
    """Without empty think blocks, with the line break after a turn, and under the template even for a base model."""
    model = making.clone(tmp_path, name="pretrain_32.pth")
    making.tokenizer(template=THINKING).save_pretrained(tmp_path / "model")
    expected = cross_entropy(loaded.network, making.tokenizer(), chat_ml("«Oak.", "«the 中国 pine", after="\n»"))
    assert counts(model, [{"conversations": TALK}], tmp_path) == [pytest.approx(expected | {"bytes": 19}, abs=1e-3)]

    rows = [{"text": " the 中国"}, {"text": "A longer text."}]
    expected = [
        cross_entropy(loaded.network, making.tokenizer(), f"<|im_start|>«{row['text']}<|im_end|>»") for row in rows
    ]
    counts(model, rows, tmp_path)
    metrics = making.read_json("run/results.json")["tasks"]["held"]["metrics"]
    nats = -sum(row["loglikelihood"] for row in expected)
    assert metrics["loss"]["value"] == pytest.approx(nats / sum(row["tokens"] for row in expected), abs=1e-4)
    assert next(iter(metrics)) == "loss"
    alone = vlmeval.evaluate(model, tmp_path / "held.jsonl", metric="loss").flat()
    assert alone["held/bits_per_byte"] == pytest.approx(nats / (11 + 14) / math.log(2), abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"window": 4}, {"window": 5}, {"window": 7, "stride": 2}])
def test_the_perplexities_beside_a_texts_loss_are_lm_evals(llm, options):
    file = making.jsonl(Path("t.jsonl"), [{"text": text} for text in ("abcd", "One longer text, in windows.", "x")])
    theirs = vlmeval.evaluate(llm, file, metric="perplexity", out="theirs", **options).flat()
    ours = vlmeval.evaluate(llm, file, **options).flat()
    assert len(theirs) == 4 and {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=1e-4)


def test_control_tokens_in_a_text_are_not_doubled_and_are_no_bytes(tmp_path):
    folder, network, tokenizer = stock(tmp_path, making.TEMPLATE)
    tokenizer.bos_token = "<|im_start|>"
    tokenizer.save_pretrained(folder)
    texts = ["Oak. the", "<|im_start|>Oak. the<|im_end|>", "<|im_start|>Oak.<|im_end|><|im_start|> the<|im_end|>"]
    bare, framed, packed = counts(folder, [{"text": text} for text in texts], tmp_path)
    assert bare == pytest.approx(framed, abs=1e-4)
    expected = cross_entropy(network, tokenizer, "<|im_start|>«Oak.<|im_end|><|im_start|> the<|im_end|>»")
    assert packed == pytest.approx(packed | expected | {"bytes": 8, "words": 2}, abs=1e-3)
    [reply] = counts(folder, [{"messages": [TALK[1], TALK[2] | {"content": "<|im_start|>Oak."}]}], tmp_path)
    assert reply["bytes"] == 4


def test_rows_give_a_txts_perplexity_when_asked_and_never_compare_with_their_loss(cli, llm):
    Path("t.txt").write_text("One text.\n\nAnother.", encoding="utf-8")
    making.jsonl(Path("t.jsonl"), [{"text": "One text."}, {"text": "Another."}])
    prose = vlmeval.evaluate(llm, "t.txt").flat()
    assert "t/loss" not in prose and vlmeval.evaluate(llm, "t.jsonl", metric="perplexity", out="a").flat() == prose
    assert "method: perplexity against text_loss" in cli("run", llm, "t.jsonl", "--out", "a").said
    vlmeval.evaluate(llm, "t.jsonl", out="b")
    assert cli("compare", "a", "b").status == 2


def test_a_masked_reply_is_read_and_not_scored(tmp_path):
    folder, network, tokenizer = stock(tmp_path, UNENDED)
    [found] = counts(folder, [{"messages": [*TALK[:2], TALK[2] | {"weight": 0}, *TALK[3:]]}], tmp_path, metric="loss")
    written = "system>Be brief.#user>Name the tree.#assistant>Oak.#user>中国 has?#assistant>«the 中国 pine»#"
    assert found == pytest.approx(cross_entropy(network, tokenizer, written) | {"bytes": 15}, abs=1e-3)


def test_a_file_of_labels_says_how_many_are_right(cli, vlm, monkeypatch):
    """The model answers in sentences, rightly but for one row. With a blank picture it always says red."""
    colours = ["red", "red", "red", "blue", "green", "blue"]
    rows = []
    for at, colour in enumerate(colours):
        Path(f"{at}.png").write_bytes(making.png(colour, (20 + at, 20)))
        turns = [{"role": "user", "content": "<image>Colour?"}, {"role": "assistant", "content": colour}]
        rows.append({"messages": turns, "images": [f"{at}.png"]})
    making.jsonl(Path("q.jsonl"), rows)
    says = {f"{at}.png": colour for at, colour in enumerate([*colours[:-1], "green"])}
    answer = LocalBackend.answer

    def scripted(self, requests):
        yield from answer(self, [request for request in requests if request.kind == "loss"])
        for request in (request for request in requests if request.kind == "generate"):
            assert [turn.role for turn in request.messages] == ["user"]
            yield request, vlmeval.Response(text=f"It is {says.get(request.pictures[0].name, 'red')}.")

    monkeypatch.setattr(LocalBackend, "answer", scripted)
    entry = vlmeval.evaluate(vlm, "q.jsonl", out="run", blind=True).tasks["q"]
    found = entry["metrics"]["label_accuracy"]
    assert (next(iter(entry["metrics"])), found["value"], found["chance"]) == ("loss", pytest.approx(5 / 6), 0.5)
    assert [line["blind"]["scores"]["label_accuracy"] for line in read_jsonl("run/samples/q.jsonl")] == [1] * 3 + [
        0
    ] * 3
    alone = vlmeval.evaluate(vlm, "q.jsonl", metric="loss", out="alone").flat()
    assert "q/label_accuracy" not in alone and alone["q/loss"] == pytest.approx(entry["metrics"]["loss"]["value"])
    assert cli("report", "run").status == 0 and "label_accuracy" in cli("compare", "run", "run").out


def test_a_long_row_keeps_its_beginning(tmp_path):
    folder, network, tokenizer = stock(tmp_path, UNENDED)
    written = "system>Be brief.#user>Name the tree.#assistant>«Oak»"
    length = len(tokenizer.encode(written.replace("«", "").replace("»", "")))
    [found] = counts(folder, [{"messages": TALK}], tmp_path, max_length=length)
    assert found == pytest.approx(cross_entropy(network, tokenizer, written) | {"bytes": 3}, abs=1e-3)
    assert "only their beginning is scored" in " ".join(
        making.read_json("run/results.json")["tasks"]["held"]["warnings"]
    )


def test_preference_pairs_and_dpos_margin(tmp_path, cli):
    pairs = [("Cold?", "Yes, it is.", "No."), ("Hot?", "No.", "It is, very."), ("Wet?", "Same", "Same")]
    rows = [{"prompt": prompt, "chosen": chosen, "rejected": rejected} for prompt, chosen, rejected in pairs]
    file = making.jsonl(tmp_path / "pairs.jsonl", rows)
    margins = {}
    for family in ("llama", "qwen2"):
        folder = making.stock_model(tmp_path / family, family)
        network = transformers.AutoModelForCausalLM.from_pretrained(folder)

        def scored(prompt, reply, network=network):
            written = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n«{reply}<|im_end|>»"
            return cross_entropy(network, making.tokenizer(), written)

        sides = [(scored(prompt, chosen), scored(prompt, rejected)) for prompt, chosen, rejected in pairs]
        gaps = [one["loglikelihood"] - other["loglikelihood"] for one, other in sides]
        per_token = [one["loglikelihood"] / one["tokens"] > two["loglikelihood"] / two["tokens"] for one, two in sides]
        margins[family] = sum(gaps) / 3
        expected = {
            "acc": (sum(gap > 0 for gap in gaps[:2]) + 0.5) / 3,  # The last pair is a tie.
            "acc_per_token": (sum(per_token[:2]) + 0.5) / 3,
            "margin": margins[family],
        }
        found = vlmeval.evaluate(folder, file, out=f"runs/{family}").flat()
        assert found == pytest.approx({f"pairs/{name}": value for name, value in expected.items()}, abs=1e-3)
    cli("compare", "runs/llama", "runs/qwen2", "--metric", "margin", "--out", "both")
    [row] = making.read_json("both/comparison.json")["tasks"]["pairs"]["pairs"][0]["rows"]
    assert row["difference"]["value"] == pytest.approx(margins["qwen2"] - margins["llama"], abs=1e-3)


def test_losses_across_tokenizers_compare_only_per_byte(cli, llm, tmp_path):
    file = making.jsonl(tmp_path / "held.jsonl", [{"messages": TALK[:3]}, {"messages": TALK}])
    vlmeval.evaluate(llm, file, out="a")
    vlmeval.evaluate(making.clone(tmp_path, making.minimind_weights("2"), "T2"), file, out="b")
    assert "bits_per_byte" in cli("compare", "a", "b").out and "loss" in cli("compare", "a", "a").out
    assert "only as bits_per_byte" in cli("compare", "a", "b", "--metric", "loss").said


@pytest.mark.parametrize("family", ["llava", "idefics3", "gemma3"])
def test_a_picture_between_two_replies(tmp_path, family):
    folder = making.stock_vlm(tmp_path, family)
    shown = [picture("red"), picture("blue", (30, 70))]
    messages = (
        *(Message("user", "<image>One?", (shown[0],)), Message("assistant", "Red")),
        *(Message("user", "Two?<image>", (shown[1],)), Message("assistant", "Blue")),
    )
    [response] = ask(folder, Request("loss", messages, chat=True))

    processor = transformers.AutoProcessor.from_pretrained(folder)
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    images = [Image.open(io.BytesIO(one.read())) for one in shown]
    inputs = processor(text=[response.prompt], images=[images], return_tensors="pt")
    ids = inputs["input_ids"][0].tolist()
    ends = [at for at, token in enumerate(ids) if token == 2][1::2]
    scored = [at for end, length in zip(ends, (3, 4), strict=True) for at in range(end - length, end + 1)]
    assert processor.tokenizer.decode([ids[at] for at in scored]) == "Red<|im_end|>Blue<|im_end|>"
    with torch.no_grad():
        logprobs = network(**inputs).logits[0].log_softmax(1)
    assert response.loglikelihoods == pytest.approx([sum(logprobs[at - 1, ids[at]].item() for at in scored)], abs=1e-3)
    assert ask(folder, Request("loss", messages, chat=True), plain=True)[0].loglikelihoods == pytest.approx(
        response.loglikelihoods, abs=1e-3
    )


TEXTS = st.lists(st.sampled_from(["a", " the", "中", "国", "\n", "<|im_end|>", "assistant\n"]), max_size=5).map("".join)
EXCHANGES = st.lists(st.tuples(TEXTS, st.sampled_from([(), (picture(),)]), TEXTS), min_size=1, max_size=3)


@settings(max_examples=30)
@given(st.lists(EXCHANGES, min_size=1, max_size=4))
def test_any_conversation_scores_just_its_replies_on_both_paths(loaded, conversations):
    requests = []
    for exchanges in conversations:
        pairs = [(Message("user", asked, shown), Message("assistant", said)) for asked, shown, said in exchanges]
        requests.append(Request("loss", tuple(turn for pair in pairs for turn in pair), chat=True))
    fast, plain = (in_order(LocalBackend(loaded, Settings(plain=plain)), requests) for plain in (False, True))
    for exchanges, one, other in zip(conversations, fast, plain, strict=True):
        tokens = sum(len(making.tokenizer().encode(f"{said}<|im_end|>\n")) for _, _, said in exchanges)
        assert one.token_counts == other.token_counts == (tokens,)
        assert one.loglikelihoods == pytest.approx(other.loglikelihoods, abs=1e-3)


def test_a_blind_loss_by_category_is_rebuilt_from_its_journal(cli, vlm, tmp_path):
    def row(question, colour, category):
        turns = [{"role": "user", "content": question}, {"role": "assistant", "content": colour}]
        return {"conversations": json.dumps(turns), "image_bytes": making.png(colour), "category": category}

    rows = [row("<image>\nColour?", "red", "a"), row("Colour?<image>", "blue", "a"), row("Sky?", "black", "b")]
    pandas.DataFrame(rows).to_parquet("held.parquet")
    outcome = cli("run", vlm, "held.parquet", "--blind", "--out", "run")
    entry = making.read_json("run/results.json")["tasks"]["held"]
    gains = {name: part["blind"]["gain"]["value"] for name, part in entry["categories"]["category"].items()}
    assert outcome.status == 0 and gains["a"] != 0 == gains["b"] and "1 rows have no <image>" in outcome.said
    assert cli("report", "run").status == 0 and making.read_json("run/results.json")["tasks"]["held"] == entry


def test_a_pair_is_scored_only_after_its_sides_part(tmp_path):
    folder, network, tokenizer = stock(tmp_path, UNENDED)
    other = [*TALK[:-1], {"role": "assistant", "content": "No."}]
    [found] = counts(folder, [{"chosen": TALK, "rejected": other}], tmp_path)
    shared = "system>Be brief.#user>Name the tree.#assistant>Oak.#user>中国 has?#assistant>"
    sides = [cross_entropy(network, tokenizer, f"{shared}«{reply}»") for reply in ("the 中国 pine", "No.")]
    assert [found["chosen_tokens"], found["rejected_tokens"]] == [side["tokens"] for side in sides]


@pytest.mark.parametrize("arguments", ["c.function.arguments | tojson", "c.function.arguments + ''"])
def test_arguments_given_as_a_string_are_encoded_once(tmp_path, arguments):
    calls = "{% for c in m.tool_calls %}{{ " + arguments + " }}{% endfor %}#"
    folder, network, tokenizer = stock(tmp_path, UNENDED.replace("#", calls))
    call = {"role": "assistant", "content": "", "tool_calls": [{"name": "f", "arguments": '{"a": 1}'}]}
    [found] = counts(folder, [{"messages": [TALK[1], call]}], tmp_path)
    expected = cross_entropy(network, tokenizer, 'user>Name the tree.#assistant>«{"a": 1}»')
    assert found["loglikelihood"] == pytest.approx(expected["loglikelihood"], abs=1e-3)


@pytest.mark.parametrize(
    ("template", "earlier"),
    [
        (THINKING, {"reasoning_content": "Hm."}),
        (UNENDED.replace("m.content", "m.content.split('</think>')[-1]"), {"content": "<think>Hm.</think>Oak."}),
    ],
)
def test_reasoning_that_a_template_drops_from_any_turn_is_reported(tmp_path, template, earlier):
    said = [
        TALK[1],
        TALK[2] | earlier,
        TALK[3],
        TALK[4] | ({"reasoning_content": "So."} if template == THINKING else {}),
    ]
    file = making.jsonl(tmp_path / "held.jsonl", [{"messages": said}])
    results = vlmeval.evaluate(stock(tmp_path, template)[0], file)
    assert "reasoning" in json.dumps(results.tasks["held"]["notices"])


@pytest.mark.parametrize("line", ["Some words here.\n", "没有空格的句子。", "x"])
def test_a_very_long_text_is_scored_in_parts_that_lose_nothing(llm, monkeypatch, line):
    monkeypatch.setattr(training, "LONGEST_DOCUMENT", 200)
    monkeypatch.setattr(training, "PART", 100)
    text = (line * 300)[:300].strip()
    Path("long.txt").write_text(f"{text}\n\nA short one.", encoding="utf-8")
    entry = vlmeval.evaluate(llm, "long.txt", out="run").tasks["long"]
    *parts, short = making.read_jsonl("run/samples/long.jsonl")
    assert "".join(part["prompt"] for part in parts) == text and (parts[1]["id"], short["id"]) == ("0/2", "1")
    assert all(part["prompt"].endswith(line) and len(part["prompt"]) <= 100 for part in parts[:-1])
    assert "scored in parts" in " ".join(entry["warnings"])


def test_bits_per_byte_are_compared_by_one_formula(cli, llm):
    file = making.jsonl(Path("t.jsonl"), [{"text": f"Text {at}."} for at in range(8)])
    vlmeval.evaluate(llm, file, out="without-eos")
    vlmeval.evaluate(llm, file, out="with-eos", metric="loss")
    cli("compare", "without-eos", "with-eos", "--metric", "bits_per_byte", "--out", "both")
    [row] = making.read_json("both/comparison.json")["tasks"]["t"]["pairs"][0]["rows"]
    assert row["difference"]["value"] == pytest.approx(0, abs=1e-5)
