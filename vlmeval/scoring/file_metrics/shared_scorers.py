"""The metrics whose scorers stand in scoring/, since other code builds on them too."""

from vlmeval.scoring import (
    captions,
    closed,
    judging,
    likelihood,
    losses,
    matching,
    open_ended,
    questions,
    replies,
    structured,
    vqa,
)
from vlmeval.scoring.file_metrics import DEFAULT, DESCRIBE, DESCRIPTION_TOKENS, LONG_REPLY, FileMetric

METRICS = [
    FileMetric("match", matching.MATCH, has_labels=True, needs_rivals=True, fit=questions.fitted_to),
    FileMetric(DEFAULT, questions.MATCH_AND_EXACT, has_labels=True, offered=False),
    FileMetric("exact_match", open_ended.EXACT_MATCH, has_labels=True),
    FileMetric("contains", open_ended.CONTAINS, has_labels=True),
    FileMetric("yes_no", closed.yes_no(), answers="yes_no"),
    FileMetric("vqa_accuracy", vqa.VQA_ACCURACY),
    FileMetric("anls", open_ended.ANLS),
    FileMetric("relaxed_accuracy", open_ended.RELAXED_ACCURACY),
    FileMetric(
        "caption",
        captions.CAPTION,
        answers="prose",
        prompts=DESCRIBE,
        reply_tokens=DESCRIPTION_TOKENS,
        fit=captions.fitted_to,
    ),
    FileMetric("judge", judging.GRADE, answers="prose", needs_answers=False, reply_tokens=512, judged=True),
    FileMetric("json", structured.JSON, answers="json", without_answers="json_valid", reply_tokens=LONG_REPLY),
    FileMetric("json_valid", structured.JSON_VALID, answers="none", reply_tokens=LONG_REPLY, offered=False),
    FileMetric("tool_calls", structured.TOOL_CALLS, answers="tool_calls", reply_tokens=LONG_REPLY),
    FileMetric("none", replies.NO_SCORE, answers="none", reply_tokens=LONG_REPLY, offered=False),
    FileMetric("acc", likelihood.ACC, method="rank"),
    FileMetric("loss", losses.LOSS, method="loss"),
    FileMetric("label_loss", losses.LABEL_LOSS, method="loss", needs_rivals=True, offered=False),
    FileMetric(
        "perplexity", likelihood.PERPLEXITY, method="perplexity", fit=lambda *_: likelihood.PERPLEXITY_OF_ANY_LANGUAGE
    ),
]
