"""What a run has to say beside its numbers. A notice is a code with arguments, and this is the list of them.

To add one, define it here, translate it in `languages/zh/`, and call it where it arises: `TIED(count=3, total=10)`.
Run folders store codes and arguments, so the wording may change, but a code in results.json keeps its arguments.

In a wording, `{part!t}` marks an argument that is a fixed text of ours, and is translated too. Any other argument,
such as a user's name or a model's reply, is shown as it is.
"""

import string
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

KINDS: "dict[str, Kind]" = {}


@dataclass(frozen=True)
class Notice:
    code: str
    arguments: "dict[str, str | int | float | Notice]" = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return Translator({}).translate(self)

    @property
    def task(self) -> str:
        return str(self.arguments.get("task", ""))

    @property
    def serious(self) -> bool:
        return self.code in KINDS and KINDS[self.code].serious


@dataclass(frozen=True)
class Kind:
    """Notices that share a code and a wording."""

    code: str
    wording: str
    serious: bool = False
    """It changes what a score means, so it is always shown beside the scores, and not only with its task."""

    def __post_init__(self) -> None:
        assert self.code not in KINDS, self.code
        KINDS[self.code] = self

    def __call__(self, **arguments: str | float | Notice) -> Notice:
        return Notice(self.code, arguments)


@dataclass(frozen=True)
class Translator(string.Formatter):
    """Looks a text up by its English, and fills in its arguments."""

    translations: Mapping[str, str]

    def translate(self, text: str | Notice, /, **arguments: object) -> str:
        if isinstance(text, Notice):
            if text.code not in KINDS:  # It is from a later release.
                return f"{text.code}: {text.arguments}"
            return self.translate(KINDS[text.code].wording, **text.arguments)
        translated = self.translations.get(text, text)
        # With no arguments it may be a pack's text, whose braces are its own.
        return self.format(translated, **arguments) if arguments else translated

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if isinstance(value, Notice) or conversion == "t":
            return self.translate(value)
        return super().convert_field(value, conversion)


def first_of(names: Iterable[str], shown: int = 5) -> str:
    """As `errors.some`, but in no language, for an argument that is stored."""
    listed = list(names)
    return ", ".join(listed[:shown]) + (f", … (+{len(listed) - shown})" if len(listed) > shown else "")


def merged_by_task(found: Iterable[Notice]) -> list[Notice]:
    """Those that say the same of several tasks, as one that names them all."""
    tasks: dict[Notice, list[str]] = {}
    for notice in found:
        tasks.setdefault(_for_tasks(notice, []), []).append(notice.task)
    return [_for_tasks(notice, names) for notice, names in tasks.items()]


def _for_tasks(notice: Notice, names: Iterable[str]) -> Notice:
    if "task" not in notice.arguments:
        return notice
    return Notice(notice.code, notice.arguments | {"task": ", ".join(dict.fromkeys(names))})


# A sentence with no code: a task's own note, or one that an older folder holds.
TEXT = Kind("text", "{text!t}")

# The data, and how it was asked
NOT_UTF8 = Kind("not-utf-8", "{file} is not UTF-8, and was read as {encoding}.")
NO_EXAMPLES = Kind("no-examples", "This task has no examples to draw, so --shots does not apply to it.")
OWN_EXAMPLE = Kind(
    "own-example",
    "{count} of {total} items were drawn as their own examples, and were given others. lm-eval would show them their "
    "own answers, so its score may be higher.",
)
ILLEGIBLE = Kind("illegible", "{count} pictures have no box with a legible text, and were left out.")
OTHER_SHEETS = Kind("other-sheets", "The sheet {sheet} was read, and not {others}. --sheet chooses.")
OWN_METRIC = Kind("own-metric", "--metric {metric} cannot apply to this file, so it keeps its own. {reason!t}")
NO_COLUMN = Kind(
    "no-column", "It has no column {role}, only {columns}. Rename one, or name it with --column {role}=NAME."
)
METRIC_UNUSED = Kind("metric-unused", "--metric {metric} is for your own data files, so this task keeps its own.")
NAMESAKE = Kind("namesake", "This {task} is from the task pack {pack}, and is not the one that vlmeval has.")
KEEPS_METRIC = Kind("keeps-metric", "--metric {metric} cannot apply to {task}, which keeps its own. {reason!t}")
READ_FOR_METRIC = Kind("read-for-metric", "Its answers were read for {original}, and not as plain texts.")
MAY_BE_LISTS = Kind(
    "may-be-lists", "Some of its answers may be lists, which {original} and {metric} read in different ways."
)
ERASED_IN_RUNS = Kind(
    "erased-in-runs",
    "{task} is compared by {headline}, and not by {metric}, whose length penalty takes most of it in {runs}.",
    serious=True,
)
SAME_PROMPT = Kind(
    "same-prompt",
    "Every item has the same prompt and no picture, yet their answers differ. A column may be missing.",
    serious=True,
)
TRAINING_LOSS = Kind(
    "training-loss",
    "{file} looks like the training file. If the model was trained on it, this is training loss, and says nothing of "
    "new data. Hold rows out with `vlmeval split`, and train without them.",
)
SEVERAL_RIGHT = Kind(
    "several-right",
    "In {count} of {total} items several options are right. So each reply must give the letters of all that are.",
)
UNPLACED_PICTURES = Kind(
    "unplaced-pictures", "{count} rows have no <image> in their text, so their picture is not shown, as in training."
)
UNSCORED_ROWS = Kind("unscored-rows", "{count} rows are left out, as the file marks their replies unwanted or masked.")
NOT_CAPTIONS = Kind(
    "not-captions", "{count:,} of {total:,} rows are left out, as they are not one picture with its caption."
)
PICTURES_REPEATED = Kind(
    "pictures-repeated", "{count:,} of {total:,} rows are left out, as a picture is ranked by one caption only."
)
LEFT_OVER = Kind(
    "left-over",
    "{count:,} of {total:,} pictures are left out, as they fill no block of {size} with different captions.",
)
ROWS_MERGED = Kind("rows-merged", "Rows with the same picture and question are one item: {rows:,} rows give {count:,}.")
NO_CAPTION = Kind("no-caption", "{count:,} of {total:,} pictures have nothing to be scored against, and are left out.")
NO_PICTURE = Kind("no-picture", "{count:,} of {total:,} rows show no picture, and are left out.")
ONE_SPLIT = Kind(
    "one-split",
    "Only the {split} split is used: {count:,} of {total:,} rows. --category split takes all, and reports each.",
)
TEXT_IN_PARTS = Kind(
    "text-in-parts",
    "A text of over {longest:,} characters is scored in parts of up to {size:,}, each an item with no earlier context.",
)
PREDICTIONS_MISSING = Kind(
    "predictions-missing", "Predictions are missing for {count} of {total} ids: {ids}.", serious=True
)
PREDICTIONS_UNKNOWN = Kind(
    "predictions-unknown", "Predictions for {count} ids that the task does not have were left out: {ids}."
)

# What a folder held already
ITEMS_CHANGED = Kind(
    "items-changed",
    "The items of {task} have changed: {new:,} new, {altered:,} altered, {gone:,} gone. "
    "{reused:,} of the {total:,} answers are reused.",
)
PROMPTS_CHANGED = Kind(
    "prompts-changed",
    "The items of {task} are the same, but their order or prompts have changed. "
    "{reused:,} of the {total:,} answers are reused.",
)
OVERWRITE_RESUMED = Kind(
    "overwrite-resumed",
    "This resumes an unfinished --overwrite, and its answers since then are kept. To start afresh, delete {folder}.",
)

# How a local model is run. The last three are among the reasons that the first gives.
SLOWER_PATH = Kind("slower-path", "This model takes a slower path, as {reason!t}.")
NO_TREE = Kind("no-tree", "a prefix tree is not known to be exact for {family}")
UNCHECKED_IN_HALF = Kind("unchecked-in-half", "{family} is checked for KV reuse only with --dtype float32")
SELF_CHECK_FAILED = Kind("self-check-failed", "the self-check failed ({error})")

# A run on part of a benchmark. The first three are the reasons that the last gives.
SHORT_COPY = Kind("short-copy", "this copy of the data has {count:,} of the benchmark's {total:,} items")
LIMITED = Kind("limited", "--limit kept {count:,} of {total:,} items")
FIRST_ROWS = Kind("first-rows", "--limit kept the first {count:,} items, and the rest of the file was not read")
PARTIAL = Kind("partial", "Partial: {reason}.")

# A suite without some of its data. The next five are its causes, and the last three their troubles.
SUITE_PARTIAL = Kind(
    "suite-partial",
    "The suite {suite} is partial: {task} did not run. {cause} To bring the data from another machine, run "
    "`vlmeval download {suite} --data-root data` there, copy the folder here, and run again with --data-root data.",
    serious=True,
)
HUB_FAILED = Kind("hub-failed", "The download failed: {trouble}. Try again later, or set HF_ENDPOINT to a mirror.")
HOST_FAILED = Kind("host-failed", "The download failed: {trouble}. No mirror of the hub has these files.")
OFFLINE = Kind("offline", "Nothing is downloaded while HF_HUB_OFFLINE is set. Unset it to go online.")
GATED = Kind(
    "gated",
    "{repo} is gated. Accept its terms on its page on the hub, then log in with `hf auth login`, or set HF_TOKEN.",
)
NOT_COPIED = Kind("not-copied", "The data is not in the --data-root.")
NO_ANSWER = Kind("no-answer", "{host} cannot be reached ({error})")
HTTP_ERROR = Kind("http-error", "{host} answers with the error {status}")
ODD_ANSWER = Kind("odd-answer", "the answer of {host} cannot be used ({error})")

# A task with no score
ANSWERS_MISSING = Kind(
    "answers-missing",
    "{cause!t} {count:,} of {total:,} answers are missing. Repeat its command.",
    serious=True,
)
NOT_INSTALLED = Kind("not-installed", "Version {version} of the task {task} is not installed.", serious=True)
OWN_SCORER = Kind("own-scorer", "It was scored by a program's own scorer, which only that program has.", serious=True)
SCORING_FAILED = Kind("scoring-failed", "Scoring failed: {error}.", serious=True)
ALL_FAILED = Kind("all-failed", "Every item failed. The first: {error!t}", serious=True)

# The items
FAILED = Kind(
    "failed", "{count} of {total} items failed, and count as wrong. The first is {id}: {error!t}", serious=True
)
UNREAD = Kind("unread", "{count} of {total} replies could not be read, and count as wrong.", serious=True)
UNREAD_BUT_CLOSED = Kind(
    "unread-but-closed",
    "{count} of {total} replies could not be read, and count as wrong. "
    "Try --method rank, which needs no readable reply.",
    serious=True,
)
GRADES_UNREAD = Kind(
    "grades-unread", "{count} of {total} grades could not be read, and are left out. Try a better judge.", serious=True
)
CUT_OFF = Kind("cut-off", "{count} of {total} replies were cut off by the token limit (--max-new-tokens).")
ROWS_CUT = Kind(
    "rows-cut", "{count} of {total} rows are longer than the context. As in training, only their beginning is scored."
)
NO_PLACE = Kind(
    "no-place",
    "In {count} of {total} items the prompt has no place for the {part!t}, which the model never saw.",
    serious=True,
)
CALLED_TOOLS = Kind(
    "called-tools",
    "{count} of {total} replies call a tool. No tool is run, so they give no final answer; --metric tool_calls "
    "scores the calls.",
)
LONG_ANSWERS = Kind(
    "long-answers",
    "{count} of {total} answers are sentences or descriptions, against which a reply cannot be marked by its words. "
    "Their accuracy is not measured: rouge_l is their overlap, and match leaves them out. --metric judge has a model "
    "grade them.",
    serious=True,
)
TRUNCATED = Kind(
    "truncated", "{count} of {total} prompts were longer than the context, and lost their beginning.", serious=True
)
TIED = Kind("tied", "In {count} of {total} items the best choices are tied, and the first was taken.")
TIES_SHARED = Kind("ties-shared", "In {count} of {total} items the best choices are tied. A tie earns its share.")
TIES_WRONG = Kind("ties-wrong", "In {count} of {total} items the best choices are tied, which counts as wrong.")
PICTURES_TIED = Kind(
    "pictures-tied",
    "{count} of {total} captions are equally likely under several pictures. The model does not tell them apart by more "
    "than rounding in {dtype}. A tie earns its share.",
    serious=True,
)
CONSTANT_ANSWER = Kind(
    "constant-answer",
    "The answer is nearly constant: {count} of {total} are {answer!r}. The score reflects that habit.",
    serious=True,
)
CONSTANT_PLACE = Kind(
    "constant-place", "The answer is nearly constant: {count} of {total} are choice number {place}.", serious=True
)

# The estimates
AT_CHANCE = Kind("at-chance", "{metric} cannot be told from chance ({chance}): its interval includes it.")
BELOW_CHANCE = Kind("below-chance", "{metric} is worse than guessing at random ({chance}).")
WORSE_THAN_BASELINE = Kind(
    "worse-than-baseline", "{metric} is worse than a rule that knows nothing ({baseline}: {rule!t})."
)
BASELINE_UNTESTED = Kind(
    "baseline-untested",
    "There are too few items to tell whether {metric} beats a rule that knows nothing ({baseline}: {rule!t}).",
)
NOT_ABOVE_BASELINE = Kind(
    "not-above-baseline", "{metric} is not shown to beat a rule that knows nothing ({baseline}: {rule!t})."
)
NO_BASELINE = Kind(
    "no-baseline", "The baseline of {task} is not measured: its scorer failed on a guessed answer ({error})."
)
ONE_CLUSTER = Kind("one-cluster", "There is one document or picture only, which is too few for an interval.")
ERASED = Kind(
    "erased",
    "The replies' lengths are so far from the references' that the length penalty of {metric} takes most of it. "
    "It says little of what they describe, so go by {headline}.",
)
NOT_MEASURED = Kind("not-measured", "Not measured: {metrics}. It needs {needs!t}.")

BASELINE_RULES = {
    "chance": "guessing at random",
    "commonest-answer": "always the commonest answer",
    "commonest-answer-by-category": "always the commonest answer of its category or kind",
    "commonest-position": "always the commonest position",
    "commonest-position-by-category": "always the category's commonest position",
    "commonest-reply": "always the model's own commonest reply",
    "other-reply": "the model's own reply to another picture",
    "longest-choice": "always the longest choice",
    "shortest-choice": "always the shortest choice",
    "empty-reply": "always an empty reply",
    "uniform-model": "a model to which all tokens are equally likely",
}
"""Each `baseline_rule` of an estimate, in words."""

# A control's verdict. `evidence` is what the control takes away, such as "picture".
CONTROL_FAILED = Kind("control-failed", "{count} items failed in the {control!t} control, and are left out of it.")
CONTROL_NOT_MEASURED = Kind("control-not-measured", "The {control!t} control could not be measured.")
EVIDENCE_UNUSED = Kind(
    "evidence-unused",
    "No sign that the model uses the {evidence!t}: it scores {score} without it, no detectable difference.",
)
EVIDENCE_UNTESTED = Kind(
    "evidence-untested",
    "Too few {kind!t} to tell whether the model uses the {evidence!t}. It scores {score} without it.",
)
EVIDENCE_HARMS = Kind("evidence-harms", "The model does better without the {evidence!t}: {score}.")
EVIDENCE_USED = Kind("evidence-used", "The model uses the {evidence!t}: without it {metric} goes to {score}.")
EVIDENCE_USED_DOWN_TO = Kind(
    "evidence-used-down-to",
    "The model uses the {evidence!t}: without it {metric} goes to {score}, {standing!t} ({level}: {rule!t}).",
)
FOLLOWS = Kind(
    "follows",
    "With the options rotated, the answer follows its text in {text} of the items and keeps its letter in {letter}. "
    "A random answer would do each in {chance}.",
)

# Comparing runs
LEFT_OUT = Kind("left-out", "{task} is left out for {run}. {reason}")
MODEL_LEFT_OUT = Kind("model-left-out", "{model} is left out: {error}")
DIFFERS = Kind("differs", "{name}: {before} against {after}")
UNSET = Kind("unset", "unset")
BOTH = Kind("both", "{first}; {second}")
RUN_DIFFERENTLY = Kind(
    "run-differently", "{task}: run differently for {first} and {second} ({changes}). Their signatures differ."
)
SCORED_ALIKE = Kind(
    "scored-alike",
    "{task}: scored differently for {first} and {second} ({changes}). Here both are scored by the rule of {second}.",
)
OF_MODELS = Kind("of-models", "{name}: {text}")
IN_TASK = Kind("in-task", "{task}: {notice}")
STEPS_ASSUMED = Kind(
    "steps-assumed",
    "Resume files count steps within an epoch. An epoch is taken as {steps:,} steps, the most in any file.",
)
LIMITS_DIFFER = Kind(
    "limits-differ",
    "{task}: {count} replies of {run} were cut off at {limit} tokens, where another run's metric allowed {longest}.",
)
SEEDS_MISSING = Kind("seeds-missing", "{task}: the score of {recipe} rests on {count} of its {total} runs.")
SEEDS_UNLIKE = Kind(
    "seeds-unlike",
    "Its runs share a label and so count as seeds of one recipe, but they differ in their {what!t}. "
    "If they are no seeds, give each a --label of its own.",
)
NOT_SEEDS = Kind("not-seeds", "Its runs have identical weights or replies, so they are no seeds, and are shown apart.")
MORE_SEEDS = Kind(
    "more-seeds",
    "To test a recipe, train it with three or more seeds, and give their runs the same --label. "
    "MiniMind's trainers hard-code the seed 42 and shuffle with 42 + epoch: change both.",
)
FAILED_IN_RUN = Kind("failed-in-run", "{count} items of {task} failed for {run}, and are left out of the comparison.")
SETTINGS_DIFFER = Kind("settings-differ", "{task}: {first} and {second} also differ in their settings ({changes}).")

# A judge
MODEL_JUDGED = Kind("model-judged", "Model-judged by {judge}: this is a model's opinion, not ground truth.")
SAME_FAMILY = Kind("same-family", "The judge is of the same family as {models}, and judges tend to favour their own.")
POSITION_BIAS = Kind("position-bias", "Position bias: the judge picks {reply!t} {share:.0%} of the time.")
LENGTH_BIAS = Kind("length-bias", "Length bias is possible: the longer reply takes {share:.0%} of the wins.")
VERDICTS_UNREAD = Kind(
    "verdicts-unread", "{share:.0%} of the verdicts could not be read, and their pairs count as ties."
)
JUDGE_FAILED = Kind(
    "judge-failed", "{count} requests to the judge failed, and their pairs are left out. The first: {error}"
)
JUDGE_TRUNCATED = Kind(
    "judge-truncated", "{count} prompts were longer than the judge's context, and lost their beginning."
)

# Contamination
RECORDS_UNREAD = Kind("records-unread", "{count:,} records of {file} had no readable text, the first at line {line}.")
TOO_SHORT = Kind("too-short", "{count} items are too short to search for, and were not checked.")
NOT_SEARCHED = Kind(
    "not-searched",
    "Part of the corpus was not searched: {files}. "
    "Give data as .txt, .jsonl or .parquet, and a linked folder as a --corpus of its own.",
)
CORPUS_HAS_NO_PICTURES = Kind(
    "corpus-has-no-pictures", "The corpus has no pictures, so the items' pictures were not checked."
)
PICTURES_UNREAD = Kind("pictures-unread", "{count} pictures could not be read, and were not checked.")

# The smoke test
ALL_ANSWERED = Kind("all-answered", "All {count} were.")
OTHER_REPLY = Kind("other-reply", "It gave {reply!r}.")
PLACEHOLDERS = Kind("placeholders", "The prompt has {places} places for {features} features.")
REPLY_CHANGES = Kind("reply-changes", "With {evidence!t} the reply {outcome!t}.")
LIKELIHOOD_MOVES = Kind("likelihood-moves", "With {evidence!t}, a sentence's log-likelihood moves by {moved:.3f}.")
