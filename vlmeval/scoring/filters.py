"""The scorers of lm-eval's YAML. They keep their options, so that a run can be scored again without the YAML."""

import re
import string
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from vlmeval.records import Response, Sample
from vlmeval.scoring.metrics import Metric, Score, Scorer, Totals, named
from vlmeval.scoring.open_ended import EXACT_MATCH

Options = Mapping[str, Any]
MATCH_OPTIONS = ("ignore_case", "ignore_punctuation", "ignore_numbers", "regexes_to_ignore")
_PLAIN_STEPS: dict[str, Callable[[str], str]] = {
    "take_first": lambda text: text,  # There is only one reply.
    "remove_whitespace": str.strip,
    "lowercase": str.lower,
    "uppercase": str.upper,
}
STEP_OPTIONS = {"regex": ("regex_pattern", "group_select", "fallback"), **dict.fromkeys(_PLAIN_STEPS, ())}
AGGREGATIONS = {
    "perplexity": "perplexity",
    "word_perplexity": "weighted_perplexity",
    "byte_perplexity": "weighted_perplexity",
    "bits_per_byte": "bits_per_byte",
}
MATCH, UNWEIGHTED = "lm-eval", "unweighted"
"""The scorers' names."""
_FILTERED = "The share right, with the answer taken by the lm-eval filter that is named after the comma."
_INVALID = "[invalid]"


def metric_name(metric: str, pipeline: Options) -> str:
    return metric if pipeline["name"] == "none" else f"{metric},{pipeline['name']}"


def pipeline_metric(metric: str, pipeline: Options, unfiltered: str = "", **options: Any) -> Metric:
    """`unfiltered` describes it where the pipeline is lm-eval's `none`."""
    name = metric_name(metric, pipeline)
    return Metric.mean(name, description=unfiltered if name == metric else _FILTERED, **options)


def apply(pipeline: Options, text: str) -> str:
    for step in pipeline["filter"]:
        text = _extract(step, text) if step["function"] == "regex" else _PLAIN_STEPS[step["function"]](text)
    return text


def _extract(step: Options, text: str) -> str:
    """lm-eval's regex filter: one of the matches, or where the pattern has groups, its first that is not empty."""
    matches = re.findall(step.get("regex_pattern", r"#### (\-?[0-9\.\,]+)"), text)
    which = step.get("group_select", 0)
    groups = matches[which] if -len(matches) <= which < len(matches) else ()
    match = groups if isinstance(groups, str) else next(filter(None, groups), step.get("fallback", _INVALID))
    return str(match).strip()


def exact_match(pipelines: list[dict[str, Any]], options: Options) -> Scorer:
    dropped = ""
    if options.get("ignore_punctuation"):
        dropped += string.punctuation
    if options.get("ignore_numbers"):
        dropped += string.digits

    def fold(text: str) -> str:
        for pattern in options.get("regexes_to_ignore") or ():
            text = re.sub(pattern, "", text)
        return (text.lower() if options.get("ignore_case") else text).translate(str.maketrans("", "", dropped))

    def score(sample: Sample, response: Response) -> Score:
        answers = {metric_name("exact_match", pipeline): apply(pipeline, response.reply) for pipeline in pipelines}
        golds = [] if response.error else list(map(fold, sample.references))
        read = next((answer for answer in answers.values() if answer.strip() and answer != _INVALID), None)
        return Score({name: int(fold(answer) in golds) for name, answer in answers.items()}, read)

    metrics = tuple(
        pipeline_metric("exact_match", pipeline, EXACT_MATCH.metrics[0].description) for pipeline in pipelines
    )
    return named(Scorer(score, metrics), MATCH, {"pipelines": pipelines, "matching": options})


def unweighted(scorer: Scorer) -> Scorer:
    """The mean of the subjects' means, as `weight_by_size: false` asks. The mean over items stays as `_by_item`."""
    rates = [metric for metric in scorer.metrics if metric.kind == "rate"]

    def score(sample: Sample, response: Response) -> Score:
        own = scorer.score(sample, response)
        subject = sample.categories["subject"]
        return own.adding({f"{subject}/{m.name}": own.counts[m.name] for m in rates} | {f"{subject}/n": 1})

    def by_subject(metric: Metric) -> Metric:
        def compute(totals: Totals) -> Any:
            subjects = [name.removesuffix("/n") for name in totals if name.endswith("/n")]
            means = [totals[f"{s}/{metric.name}"] / (totals[f"{s}/n"] + 1e-300) for s in subjects]
            return sum(means) / sum(totals[f"{subject}/n"] > 0 for subject in subjects)

        return replace(metric, compute=compute)

    by_item = [replace(metric, name=f"{metric.name}_by_item", has_baseline=False, compared=False) for metric in rates]
    others = [metric for metric in scorer.metrics if metric not in rates]
    metrics = (*map(by_subject, rates), *by_item, *others)
    return named(Scorer(score, metrics), UNWEIGHTED, {"name": scorer.name, "options": scorer.options})
