"""The trial that chose the headline of `--metric caption`. It needs no model.

    python benchmarks/caption_headline.py DATA [--half choose]

DATA holds coco-cn/test.jsonl, coco-cn/long-zh.jsonl, minimind-v-replies/replies.jsonl and coco-photos/photos.jsonl.
A picture's first human caption plays the faithful reply, and the others are its references. The even rows of each file
are for choosing, and the odd ones for reporting. Scores are multiplied by 100.
"""

import argparse
import functools
import json
import math
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocoevalcap.cider.cider_scorer import CiderScorer
from scipy import sparse

from vlmeval.scoring.captions import rouge_l, tokenise
from vlmeval.scoring.captions.net_recall import net_recalls

Texts = Sequence[str]
Candidate = Callable[[Texts, Sequence[Texts]], float]
"""From tokenised replies, and each one's references, to a score."""

WORDY = 150  # Characters of Chinese. English gets three times as many.
FILLER = {
    "zh": "这张图片展示了一个场景。|整体氛围宁静而和谐。|背景有些模糊，突出了主要物体。|光线柔和，色彩自然。|"
    "图中没有可见的文字。|构图简洁，给人一种平静的感觉。|这表明照片可能是在白天拍摄的。|画面的细节清晰可见。",
    "en": " The image shows a scene.| The overall mood is calm.| The background is blurred, which sets off the subject."
    "| The light is soft and the colours are natural.| There is no visible text."
    "| It was probably taken in the daytime.",
}


def grams(text: str, longest: int) -> list[tuple[str, ...]]:
    words = text.split()
    runs = (tuple(words[at : at + n]) for n in range(1, longest + 1) for at in range(len(words) - n + 1))
    return list(dict.fromkeys(runs))


def overlaps(replies: Texts, references: Sequence[Texts], longest: int, idf: bool) -> tuple[np.ndarray, np.ndarray]:
    """The recall and the precision of each reply (a column) on each picture's references (a row)."""
    wanted = [[grams(text, longest) for text in texts] for texts in references]
    said = [grams(text, longest) for text in replies]
    pictures = Counter(gram for texts in wanted for gram in {gram for text in texts for gram in text})
    columns = {gram: at for at, gram in enumerate(pictures)}

    def shares(texts: list[list[tuple[str, ...]]]) -> dict[Any, float]:
        found: dict[Any, float] = {}
        for text in texts:
            weights = [math.log((len(wanted) + 1) / max(pictures[gram], 1)) if idf else 1 for gram in text]
            total = sum(weights) * len(texts)
            for gram, weight in zip(text, weights, strict=True):
                found[gram] = found.get(gram, 0) + weight / total
        return found

    def matrix(rows: list[dict[Any, float]]) -> Any:
        cells = [(v, at, columns[gram]) for at, row in enumerate(rows) for gram, v in row.items() if gram in columns]
        values, *places = zip(*cells, strict=True)
        return sparse.csr_array((values, places), shape=(len(rows), len(columns)))

    of_pictures, of_replies = matrix(list(map(shares, wanted))), matrix([shares([text]) for text in said])
    return (of_pictures @ of_replies.sign().T).toarray(), (of_pictures.sign() @ of_replies.T).toarray()


def cider(replies: Texts, references: Sequence[Texts], sigma: float) -> float:
    scorer = CiderScorer(sigma=sigma)
    for pair in zip(replies, references, strict=True):
        scorer += pair
    return float(scorer.compute_score()[0])


def rouge(replies: Texts, references: Sequence[Texts]) -> float:
    return float(np.mean(list(map(rouge_l, replies, references))))


def recall(replies: Texts, references: Sequence[Texts]) -> float:
    return float(overlaps(replies, references, 2, idf=True)[0].diagonal().mean())


def f_score(replies: Texts, references: Sequence[Texts]) -> float:
    found, right = (one.diagonal() for one in overlaps(replies, references, 2, idf=True))
    return float(np.mean(2 * found * right / (found + right + 1e-12)))


def rank(replies: Texts, references: Sequence[Texts]) -> float:
    """Of a picture's own references among the others', scaled so that chance is 0."""
    table = overlaps(replies, references, 2, idf=True)[0].round(12)
    return float(np.sign(table.diagonal() - table).sum() / (table.size - len(table)))


def net_recall(replies: Texts, references: Sequence[Texts], longest: int, idf: bool = False) -> float:
    table = overlaps(replies, references, longest, idf)[0]
    return float(table.diagonal().mean() - (table.sum() - table.trace()) / (table.size - len(table)))


def chosen(replies: Texts, references: Sequence[Texts]) -> float:
    """The product's own code for `net_recall(longest=2)`."""
    counts = net_recalls(list(map(str, range(len(replies)))), [""] * len(replies), replies, references)
    return float(np.mean([one["net_recall"] for one in counts]))


CANDIDATES: dict[str, Candidate] = {
    "CIDEr-D": functools.partial(cider, sigma=6),
    "CIDEr, no penalty": functools.partial(cider, sigma=1e9),
    "ROUGE-L": rouge,
    "idf recall": recall,
    "idf F1": f_score,
    "rank": rank,
    "net, 1-grams": functools.partial(net_recall, longest=1),
    "net, 1-2 (net_recall)": chosen,
    "net, 1-4": functools.partial(net_recall, longest=4),
    "net, idf 1": functools.partial(net_recall, longest=1, idf=True),
    "net, idf 1-2": functools.partial(net_recall, longest=2, idf=True),
}


def padded(texts: Texts, pieces: Texts, length: int, seed: int = 0) -> list[str]:
    draw = random.Random(seed)
    longer = []
    for text in texts:
        while len(text) < length:
            text += draw.choice(pieces)
        longer.append(text[:length])
    return longer


def of_next(texts: Texts) -> list[str]:
    return [*texts[1:], texts[0]]


def conditions(faithful: Texts, wording: Texts, language: str) -> Iterator[tuple[str, Texts]]:
    length = WORDY * (1 if language == "zh" else 3)
    yield "faithful", faithful
    yield "faithful + MiniMind-V's wording", padded(faithful, wording, length)
    yield "faithful, repeated", [(f"{text} " * length)[:length] for text in faithful]
    yield "faithful + filler", padded(faithful, FILLER[language].split("|"), length)
    yield "another photo's", of_next(faithful)
    yield "another photo's + MiniMind-V's wording", padded(of_next(faithful), wording, length)
    common = Counter(word for text in faithful for word in text.split())
    yield "the 300 commonest words", [" ".join(word for word, _ in common.most_common(300))] * len(faithful)
    yield "one wordy caption for all", padded([""], wording, length) * len(faithful)


def scores(replies: Texts, references: Sequence[Texts]) -> list[float]:
    said, wanted = list(map(tokenise, replies)), [list(map(tokenise, texts)) for texts in references]
    return [candidate(said, wanted) for candidate in CANDIDATES.values()]


def show(label: str, values: Sequence[float]) -> None:
    print(f"| {label} | {' | '.join(f'{round(100 * value, 1) + 0:.1f}' for value in values)} |", flush=True)


def read(path: Path, half: str) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))[half == "report" :: 2]


def sentences(replies: Texts) -> list[str]:
    return [sentence for reply in replies for sentence in re.findall(r"[^。.]+[。.]", reply)]


def small_files(faithful: Texts, references: Sequence[Texts], size: int) -> None:
    """A short file, or `--limit`, should estimate the same number as the whole."""
    parts = [slice(at, at + size) for at in range(0, len(faithful) - size + 1, size)]
    found = np.array([scores(faithful[part], references[part]) for part in parts])
    show(f"faithful + wording, mean of files of {size}", found.mean(0))
    show("their standard deviation", found.std(0, ddof=1))


def main(data: Path, half: str) -> None:
    print(f"| Reply | {' | '.join(CANDIDATES)} |\n|---|{'--:|' * len(CANDIDATES)}")
    real = read(data / "minimind-v-replies/replies.jsonl", half)
    chinese = sentences([row["reply"] for row in real if row["file"] == "README.md"])
    english = sentences([row["reply"] for row in real if row["file"] != "README.md"])

    rows = read(data / "coco-cn/test.jsonl", half)
    faithful, references = [row["references"][0] for row in rows], [row["references"][1:] for row in rows]
    for name, replies in conditions(faithful, chinese, "zh"):
        show(name, scores(replies, references))
    everyone = [row["references"] for row in rows]
    for system in sorted(rows[0]["systems"], key=lambda name: sum(row["published_cider"][name] for row in rows)):
        published = 100 * np.mean([row["published_cider"][system] for row in rows])
        show(f"{system} (published {published:.1f})", scores([row["systems"][system] for row in rows], everyone))
    joined = [" ".join(row["systems"].values()) for row in rows]
    show("all five systems' captions, joined", scores(joined, everyone))
    for size in (8, 64):
        small_files(padded(faithful, chinese, WORDY), references, size)

    # One long reference, as in MiniMind-V's training file. The reply and the reference are halves of one description.
    descriptions = [sentences([row["reply"]]) for row in read(data / "coco-cn/long-zh.jsonl", half)]
    halves = ["".join(one[1::2]) for one in descriptions]
    single = [["".join(one[::2])] for one in descriptions]
    show("long reference: its other sentences", scores(halves, single))
    show("long reference: another photo's", scores(of_next(halves), single))
    single = [[text] for text in padded([texts[0] for texts in references], chinese, WORDY, seed=1)]
    show("padded reference: faithful + wording", scores(padded(faithful, chinese, WORDY), single))
    show("padded reference: another photo's + wording", scores(padded(of_next(faithful), chinese, WORDY), single))

    photos = [row["captions"] for row in read(data / "coco-photos/photos.jsonl", half) if row.get("captions")]
    for name, replies in conditions([texts[0] + " " for texts in photos], english, "en"):
        show(f"English: {name}", scores(replies, [texts[1:] for texts in photos]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=["choose", "report"], default="report")
    main(**vars(parser.parse_args()))
