"""Each item's own value of a metric, such as its loss, by which items are sorted and are seen to move."""

from collections.abc import Sequence

import numpy as np

from vlmeval.analysis.estimates import finite
from vlmeval.analysis.scored import Scored
from vlmeval.scoring.metrics import Metric, mark_metric
from vlmeval.scoring.statistics import Tally


def grading_metric(scored: Scored, headline: Metric) -> Metric:
    """The headline, if it means something of one item. F1 does not, and the item's mark then stands in."""
    is_mean = headline.kind == "fraction" and any(headline.name in score.counts for score in scored.scores)
    if is_mean or headline.kind in ("number", "log"):
        return headline
    return mark_metric(scored.scorer, scored.scores) or headline


def item_values(scored: Scored, metric: Metric) -> list[float | None]:
    """None where an item failed, or the metric is not about it."""
    each = np.arange(len(scored.samples))
    names = tuple(dict.fromkeys(["n", *scored.counts.names(each)]))
    alone = Tally(names, scored.counts.summed(each, each, names))
    values = alone.apply(metric.compute, alone.rows).tolist()
    return [
        finite(value) if metric.covers(score) and not response.error else None
        for value, score, response in zip(values, scored.scores, scored.responses, strict=True)
    ]


def are_graded(scored: Scored, metric: Metric, values: Sequence[float | None]) -> bool:
    """Whether they say more than right and wrong."""
    marking = mark_metric(scored.scorer, scored.scores)
    return marking is None or marking.name != metric.name or not {*values} <= {None, 0, 1}
