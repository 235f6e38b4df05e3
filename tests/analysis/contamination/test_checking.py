import gzip
import io
import json
import random
from pathlib import Path

import pandas
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from text_tasks import builtin
from vlmeval.analysis.contamination import corpus, overlap
from vlmeval.diagnostics.smoke import find_pictures

import making
from harness import scored

PROSE = [
    line
    for language in ("en", "zh")
    for line in Path(builtin.__file__).with_name(f"prose-{language}.txt").read_text(encoding="utf-8").splitlines()
]
QUESTIONS = [
    *PROSE[:10],
    *PROSE[50:60],
    "Who wrote the red book?",
    "长江发源于哪一座山脉的哪个冰川？",
    "Who wrote the blue book?",
]
PLANTED = [0, 3, 7, 10, 14, 20, 21]


def disguised(text):
    text = text.upper().replace(",", " ;").replace("，", " , ").replace(" THE ", "\n the  ")
    return " ".join(text) if "的" in text else text


def flagged(cli, *options):
    outcome = cli("contamination", *options, "--out", "found")
    assert outcome.status == 0, outcome
    return [int(item["id"]) for item in making.read_jsonl("found/contamination.jsonl") if item["flagged"]], outcome


@pytest.mark.parametrize("kind", ["txt", "gbk.txt", "jsonl", "jsonl.gz", "chat.jsonl", "parquet"])
def test_planted_items_are_found_and_no_others(cli, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(corpus, "BLOCK", 500)  # So that items straddle blocks.
    task = making.jsonl(
        tmp_path / "q.jsonl", [{"question": f"Question: {text}\nAnswer:", "answer": "a"} for text in QUESTIONS]
    )
    documents = PROSE[20:50] + PROSE[70:] + [f"Noise, {disguised(QUESTIONS[at])} and more." for at in PLANTED]
    random.Random(0).shuffle(documents)
    file = Path(f"corpus.{kind}")
    rows = [
        {"conversations": [{"role": "user", "content": text}]} if "chat" in kind else {"text": text}
        for text in documents
    ]
    if kind == "parquet":
        pandas.DataFrame(rows).to_parquet(file)
    else:
        content = "\n".join(documents if "txt" in kind else map(json.dumps, rows)).encode(
            "gbk" if "gbk" in kind else "utf-8"
        )
        file.write_bytes(gzip.compress(content) if "gz" in kind else content)
    assert flagged(cli, task, "--corpus", file)[0] == PLANTED
    evidence = making.read_jsonl("found/contamination.jsonl")[10]["evidence"]
    assert evidence.keys() == {"ngram", "substring"} and "渡 轮" in evidence["substring"]["passage"]


@given(
    st.lists(st.text("ab 中国,", max_size=70), min_size=1, max_size=4),
    st.lists(st.text("ab 中国,", max_size=30), max_size=3),
    st.data(),
)
def test_the_search_equals_a_plain_one(texts, documents, data):
    documents += [text[data.draw(st.integers(0, 8)) :] for text in texts if data.draw(st.booleans())]
    expected = {
        (item, test)
        for item, text in enumerate(texts)
        for test, start, length in overlap.patterns(text, f"0 {text}")
        if any(overlap.letters(text)[start : start + length] in overlap.letters(document) for document in documents)
    }
    found = overlap.Searcher(texts, 0).search(corpus.Passage("file", 1, document) for document in documents)
    assert {(one.item, one.test) for one in found} == expected


def test_thirteen_words_are_flagged_and_twelve_are_not():
    words = [f"w{number}" for number in range(60)]
    for count in (12, 13):
        found = overlap.Searcher([" ".join(words)], 0).search(
            [corpus.Passage("file", 1, " ".join(words[20 : 20 + count]))]
        )
        assert [one.test for one in found] == ["ngram"] * (count == 13)


def test_a_runs_score_is_split(cli, tmp_path):
    task = making.jsonl(tmp_path / "q.jsonl", [{"question": text, "answer": "a"} for text in PROSE[:10]])
    scored(task, {n: "ab"[n > 2] for n in range(10)}, tmp_path / "run")
    making.jsonl(tmp_path / "corpus.jsonl", [{"text": text} for text in PROSE[:2]])
    said = flagged(cli, task, "--corpus", "corpus.jsonl", "--run", "run")[1].said
    assert all(part in said for part in ("all 10 30.0%", "clean 8 12.5%", "flagged 2 100.0%", "corpus.jsonl:2"))


def test_a_corpus_that_cannot_be_searched_is_not_called_clean(cli, tmp_path):
    making.jsonl(tmp_path / "corpus.jsonl", [{"body": "text"}])
    outcome = cli("contamination", making.choice_questions(tmp_path), "--corpus", "corpus.jsonl", "--out", "found")
    assert outcome.status == 2 and "`text` or `conversations`" in outcome.said


def test_near_duplicate_pictures(cli, tmp_path):
    (tmp_path / "corpus").mkdir()
    pictures = find_pictures(None)
    for at, picture in enumerate(pictures):
        (tmp_path / picture.name).write_bytes(picture.read())
        image = Image.open(io.BytesIO(picture.read())).convert("RGB")
        (image.resize((200, 170)) if at < 3 else image.rotate(90)).save(tmp_path / f"corpus/{at}.jpg", quality=40)
    task = making.jsonl(
        tmp_path / "q.jsonl",
        [{"question": "What is it?", "answer": "a", "image": picture.name} for picture in pictures],
    )
    assert flagged(cli, task, "--corpus", "corpus")[0] == [0, 1, 2]


def test_min_k_separates_trained_texts_from_held_out_ones(cli, tmp_path):
    texts, words = [text[:48] for text in PROSE[:48]], making.tokenizer()
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        making.text_config("llama", hidden_size=64, initializer_range=0.02)
    )
    ids = torch.tensor([[1, *words.encode(text)][:38] for text in texts[::2]])
    optimiser = torch.optim.AdamW(model.parameters(), 5e-3)
    for _ in range(60):
        model(ids, labels=ids).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained("model")
    words.save_pretrained("model")
    found, outcome = flagged(
        cli, making.jsonl(tmp_path / "t.jsonl", [{"text": text[:37]} for text in texts]), "--model", "model"
    )
    scores = [item["min_k"] for item in making.read_jsonl("found/contamination.jsonl")]
    auc = sum(seen > unseen for seen in scores[::2] for unseen in scores[1::2]) / 24**2
    print(f"AUC {auc:.3f}")
    assert auc > 0.9 and not found and "proves nothing" in outcome.said
