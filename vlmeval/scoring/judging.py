"""What a judge or verifier is asked, and how its verdict is read. The prompts are this project's own."""

import re
from collections.abc import Sequence
from typing import Any

from vlmeval import notices
from vlmeval.notices import Notice
from vlmeval.records import PICTURE_MARK, Message, Request, Response, Sample
from vlmeval.scoring.extraction.text import tidy
from vlmeval.scoring.metrics import Metric, Score, Scorer, Totals, share

_CRITERIA = "Judge how correct, helpful and relevant {} to the last question. Length earns nothing."
_NEW_TOKENS = 32
_RATING = "(?:rating|score|rate (?:it|this|the reply)|评分|得分)"


def _conversation(turns: Sequence[Sample], replies: Sequence[str], speaker: str) -> str:
    pairs = zip(turns, replies, strict=True)
    return "\n\n".join(f"[Question]\n{turn.prompt}\n\n[{speaker}]\n{reply}" for turn, reply in pairs)


def _reference(sample: Sample) -> str:
    return f"\n\n[Reference answer]\n{sample.references[0]}" if sample.references else ""


def _message(text: str, turns: Sequence[Sample]) -> tuple[Message]:
    pictures = tuple(picture for turn in turns for picture in turn.pictures)
    return (Message("user", text.replace(PICTURE_MARK, "[picture]") if pictures else text, pictures),)


def grade_request(turns: Sequence[Sample], replies: Sequence[str]) -> Request:
    text = (
        f"{_conversation(turns, replies, 'Reply')}{_reference(turns[-1])}\n\n[Task]\n"
        f"{_CRITERIA.format('the last reply is')} Answer with only a rating from 1 (worst) to 10 (best)."
    )
    return Request("generate", _message(text, turns), max_new_tokens=_NEW_TOKENS)


def pair_request(turns: Sequence[Sample], first: Sequence[str], second: Sequence[str]) -> Request:
    if len(turns) == 1:
        shown = f"[Question]\n{turns[0].prompt}\n\n[Reply A]\n{first[0]}\n\n[Reply B]\n{second[0]}"
    else:
        shown = f"{_conversation(turns, first, 'Reply A')}\n\n{_conversation(turns, second, 'Reply B')}"
    text = (
        f"{shown}{_reference(turns[-1])}\n\n[Task]\n{_CRITERIA.format('each reply is')} "
        "Which reply is better? Answer with only A, B or tie."
    )
    return Request("generate", _message(text, turns), max_new_tokens=_NEW_TOKENS)


def verify_request(turns: Sequence[Sample], replies: Sequence[str]) -> Request:
    """The verifier never sees the reference."""
    text = f"{_conversation(turns, replies, 'Reply')}\n\nIs the reply correct? Answer Yes or No.\n"
    return Request("loglikelihood", _message(text, turns), continuations=("Yes", "No"), as_reply=True)


def read_grade(verdict: str) -> float | None:
    text = tidy(verdict).casefold()
    number = r"(10|[1-9](?:\.\d)?)(?![\d]|\.\d| ?(?:to|-|\(worst))(?: ?(?:/|out of) ?10)?"
    rated = rf"{_RATING}(?: is| of| as|:|为|是)? ?(?:an? )?{number}(?! ?(?:/|out of))"
    found = (
        re.findall(rf"\[\[{number}\]\]", text)
        or re.findall(rf"^\W*{number}\W*(?:分\W*)?$", text)
        or re.findall(rated, text)
    )
    return float(found[0]) if len(set(found)) == 1 else None


def read_preference(verdict: str) -> str | None:
    """`A`, `B` or `tie`. A letter somewhere in a sentence is not a verdict."""
    text = tidy(verdict.strip().replace("\n", " ; "))
    name = r"(?:(?i:reply|answer|assistant) )?\[*(A|B|(?i:tie))\]*"
    found = (
        re.findall(r"\[\[(A|B|(?i:tie))\]\]", text)
        or re.findall(rf"^\W*{name}(?:\s*[.。]?\s*$|[.,:] (?!.*\b[AB]\b)| ; (?!.*\b[AB]\b))", text)
        or re.findall(rf"\b{name} is (?:the )?better", text)
        or re.findall(
            rf"(?i:better (?:reply|answer|one) is|answer is|answer:|verdict:|it's a|it is a) {name}(?! ?\w)", text
        )
    )
    verdicts = {word.lower() if len(word) > 1 else word for word in found}
    return verdicts.pop() if len(verdicts) == 1 else None


def warnings(judge: str, contestants: Sequence[str]) -> list[Notice]:
    found = [notices.MODEL_JUDGED(judge=judge)]
    if kin := [name for name in contestants if _family(name) == _family(judge)]:
        found.append(notices.SAME_FAMILY(models=", ".join(kin)))
    return found


def _family(name: str) -> str:
    """By name: SmolLM2-135M and SmolVLM are both `smol`, and MiniMind's stage files are all MiniMind's."""
    name = name.rpartition("/")[2].lower().removeprefix("meta-")
    if re.match(r"minimind|(pretrain|full_\w+|sft_vlm|dpo|rlhf|reason|ppo_actor|grpo|spo|agent)\w*_\d+", name):
        return "minimind"
    return re.sub(r"v?lm$", "", re.split(r"[^a-z]", name)[0]) or name


def _score_grade(sample: Sample, response: Response) -> Score:
    if response.review is None and not response.error:
        return Score({}, response.reply)  # No judge was named. The replies are kept for `vlmeval judge`.
    grade = None if response.error or not response.review else read_grade(response.review.reply)
    if grade is None and not response.error:  # That is the judge's fault, and says nothing of the reply.
        return Score({"judged": 1.0, "unreadable": 1.0}, None)
    counts = {"judged": 1.0, "grade": grade or 1.0, "unreadable": 0.0}
    if grade:
        length = float(len(response.reply))
        counts |= {"read": 1, "x": length, "y": grade, "xx": length**2, "yy": grade**2, "xy": length * grade}
    return Score(counts, None if grade is None else f"{grade:g}")


def _length_correlation(t: Totals) -> Any:
    spread = (t["read"] * t["xx"] - t["x"] ** 2) * (t["read"] * t["yy"] - t["y"] ** 2)
    return (t["read"] * t["xy"] - t["x"] * t["y"]) / spread**0.5


_SCORE = Metric(
    "judge_score",
    lambda t: t["grade"] / (t["judged"] - t["unreadable"]),
    top=10,
    needs="a judge (--judge MODEL) whose grades can be read",
    description="A judging model's grade, from 1 to 10. An unread verdict is left out.",
)
_OF_READ = share("judge_score_of_read", "The same grade, without the items that failed.", of="y", per="read", top=10)
_UNREADABLE = share(
    "judge_unreadable", "The share of verdicts that could not be read.", "unreadable", "judged", higher_is_better=None
)
_BY_LENGTH = Metric(
    "judge_length_correlation",
    _length_correlation,
    "number",
    higher_is_better=None,
    bounds=(-1.0, 1.0),
    description="How far the grade follows the reply's length.",
)
GRADE = Scorer(_score_grade, (_SCORE, _OF_READ, _UNREADABLE, _BY_LENGTH), marked_by="")
