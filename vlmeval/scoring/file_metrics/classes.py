"""Which of a folder's classes a description is about: the first that it names, as captions open with their subject."""

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.cutting import whole, without_prompt
from vlmeval.scoring.extraction.deciding import Candidate, affirmed
from vlmeval.scoring.extraction.phrases import as_sought, outermost
from vlmeval.scoring.extraction.result import NOTHING, Extraction
from vlmeval.scoring.extraction.short_answers import places_of
from vlmeval.scoring.extraction.variants import traces
from vlmeval.scoring.file_metrics import FileMetric
from vlmeval.scoring.metrics import Score, Scorer, share


def _score(sample: Sample, response: Response) -> Score:
    passage = whole(without_prompt(response.reply, sample.prompt))
    lowered = passage.text.casefold()
    likely = [name for name in sample.choices if any(trace in lowered for trace in traces(as_sought(name)))]
    places = [Candidate(name, *span) for name in likely for span in places_of(passage.text, as_sought(name))]
    named, _ = affirmed(passage, outermost(places))
    if not named:
        return Score({"class_accuracy": 0}, None, NOTHING)
    first = named[0]
    extraction = Extraction(first.value, "mentioned", passage.place_in_reply(first.start, first.end))
    return Score({"class_accuracy": int(sample.choices.index(first.value) == sample.gold)}, first.value, extraction)


_ACCURACY = share("class_accuracy", "The share of replies that name the picture's class before any other.")
NAMED_FIRST = FileMetric(
    "class_accuracy", Scorer(_score, (_ACCURACY,)).in_one_language(), has_labels=True, offered=False
)
METRICS = [NAMED_FIRST]
