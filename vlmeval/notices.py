"""What a run has to say beside its numbers. A notice is a code with arguments, and this is the list of them.

To add one, define it here, translate it in `languages/zh.toml`, and call it where it arises: `TIED(count=3, total=10)`.
Run folders store codes and arguments, so the wording may change, but a released code keeps its name and arguments.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Notice:
    code: str
    arguments: "dict[str, str | int | float | Notice]" = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        """The English sentence. A code from a later release is shown as it is."""
        if self.code not in WORDING:
            return f"{self.code}: {self.arguments}"
        return WORDING[self.code].format_map(self.arguments)


WORDING: dict[str, str] = {}


class Kind:
    """Notices that share a code and a wording."""

    def __init__(self, code: str, wording: str) -> None:
        assert code not in WORDING, code
        self.code = code
        WORDING[code] = wording

    def __call__(self, **arguments: str | float | Notice) -> Notice:
        return Notice(self.code, arguments)


def sentences(notices: Iterable[Notice]) -> list[str]:
    return [str(notice) for notice in notices]


def merged_by_task(found: Iterable[Notice]) -> list[Notice]:
    """Those that say the same of several tasks, as one that names them all. Each keeps its task for programs."""
    tasks: dict[str, list[str]] = {}
    first: dict[str, Notice] = {}
    for notice in found:
        key = repr(_for_task(notice, ""))
        first.setdefault(key, notice)
        tasks.setdefault(key, []).append(task_of(notice))
    return [_for_task(notice, ", ".join(dict.fromkeys(tasks[key]))) for key, notice in first.items()]


def task_of(notice: Notice) -> str:
    """A notice may quote another, which names the task."""
    quoted = [task_of(value) for value in notice.arguments.values() if isinstance(value, Notice)]
    return str(notice.arguments.get("task") or next(filter(None, quoted), ""))


def _for_task(notice: Notice, task: str) -> Notice:
    arguments = dict(notice.arguments)
    for name, value in arguments.items():
        if isinstance(value, Notice):
            arguments[name] = _for_task(value, task)
        elif name == "task":
            arguments[name] = task
    return Notice(notice.code, arguments)


def as_notices(notes: Iterable[str | Notice]) -> list[Notice]:
    return [TEXT(text=note) if isinstance(note, str) else note for note in notes]


# A sentence with no code: a task's own note, or one from a folder that stored only sentences.
TEXT = Kind("text", "{text}")

# Only in stored results. What they warned of is now mended or refused.
Kind("own-tokenizer", "The tokenizer is none of MiniMind's own, so nothing confirms that it fits the weights.")
Kind(
    "changed-model",
    "The code in {files} differs from every version of MiniMind's. It was not run: the stock architecture was "
    "assumed, so these numbers may not be your model's. To run your code, add --model-class {model_class}",
)
Kind(
    "unknown-settings",
    "The stored config sets {settings}, which MiniMind does not have. The stock architecture was assumed, so these "
    "numbers may not be your model's. To run your code, add --model-class {model_class}",
)
Kind(
    "changed-lora",
    "The code in {file} differs from every version of MiniMind's. The stock LoRA was assumed, which adds B·A unscaled. "
    "If yours multiplies it, as by alpha / rank, add --lora-scale X. --lora-scale 1 says that it does not.",
)
Kind(
    "forward-unused",
    "The model's own forward pass was not run, as {reason}. Its weights were put into the stock architecture.",
)
Kind(
    "assumed-window",
    "The window is the assumed context of {window:,} tokens. A text longer than the model's training "
    "length then scores badly; give that length with --window.",
)
Kind(
    "config-unrecorded",
    "{folder} did not record this model's config. Its answers are reused; if the config has changed, pass --overwrite.",
)
Kind(
    "server",
    "A server's weights cannot be hashed, and its decoding is not ours to guarantee. "
    "If its model changes, use --overwrite or another --out.",
)
Kind(
    "limit-ignored",
    "The server ignores the limit on a reply's tokens, so its scores do not compare with those of a model that was "
    "held to it. To apply the limit, name the model's file instead of the server.",
)
Kind(
    "strict-headline",
    "{metric} fails many replies that give the right answer in other words. Read match ({score}) beside it.",
)
Kind("decoding-changed", "--request changes {fields}, so replies may not be decoded as the task prescribes.")
Kind(
    "unused-columns",
    "Not used: {columns}. --column ROLE=NAME gives a column a role, --category NAME reports by it, "
    "and --prompt can place it as {{name}}.",
)
Kind(
    "own-prompt-unused",
    "To ask in the file's own words, as the model was trained, pass --column conversations={column}.",
)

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
OWN_METRIC = Kind("own-metric", "--metric {metric} cannot apply to this file, so it keeps its own. {reason}")
METRIC_UNUSED = Kind("metric-unused", "--metric {metric} is for your own data files, so this task keeps its own.")
NAMESAKE = Kind("namesake", "This {task} is from the task pack {pack}, and is not the one that vlmeval has.")
KEEPS_METRIC = Kind("keeps-metric", "--metric {metric} cannot apply to {task}, which keeps its own. {reason}")
SAME_PROMPT = Kind(
    "same-prompt", "Every item has the same prompt and no picture, yet their answers differ. A column may be missing."
)
SEVERAL_RIGHT = Kind(
    "several-right",
    "In {count} of {total} items several options are right. So each reply must give the letters of all that are.",
)
UNPLACED_PICTURES = Kind(
    "unplaced-pictures", "{count} rows have no <image> in their text, so their picture is not shown, as in training."
)
UNSCORED_ROWS = Kind("unscored-rows", "{count} rows are left out, as the file marks their replies unwanted or masked.")
TEXT_IN_PARTS = Kind(
    "text-in-parts",
    "A text of over {longest:,} characters is scored in parts of up to {size:,}, each an item with no earlier context.",
)
PREDICTIONS_MISSING = Kind("predictions-missing", "Predictions are missing for {count} of {total} ids: {ids}.")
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

# A run on part of a benchmark. The first three are the reasons that the others give.
SHORT_COPY = Kind("short-copy", "this copy of the data has {count:,} of the benchmark's {total:,} items")
LIMITED = Kind("limited", "--limit kept {count:,} of {total:,} items")
FIRST_ROWS = Kind("first-rows", "--limit kept the first {count:,} items, and the rest of the file was not read")
PARTIAL = Kind("partial", "Partial: {reason}.")
RUN_IS_PARTIAL = Kind("run-is-partial", "The run is partial: {reason}.")

# A task with no score
UNFINISHED = Kind("unfinished", "The run did not finish.")
ANSWERS_MISSING = Kind(
    "answers-missing", "{cause} {count:,} of {total:,} answers are missing; the same command resumes it."
)
NOT_INSTALLED = Kind("not-installed", "Version {version} of the task {task} is not installed.")
OWN_SCORER = Kind("own-scorer", "It was scored by a program's own scorer, which only that program has.")
SCORING_FAILED = Kind("scoring-failed", "Scoring failed: {error}.")
ALL_FAILED = Kind("all-failed", "Every item failed. The first: {error}")

# The items
FAILED = Kind("failed", "{count} of {total} items failed, and count as wrong. The first is {id}: {error}")
UNREAD = Kind("unread", "{count} of {total} replies could not be read, and count as wrong.")
UNREAD_BUT_CLOSED = Kind(
    "unread-but-closed",
    "{count} of {total} replies could not be read, and count as wrong. "
    "Try --method rank, which needs no readable reply.",
)
GRADES_UNREAD = Kind(
    "grades-unread", "{count} of {total} grades could not be read, and are left out. Try a better judge."
)
CUT_OFF = Kind("cut-off", "{count} of {total} replies were cut off by the token limit (--max-new-tokens).")
ROWS_CUT = Kind(
    "rows-cut", "{count} of {total} rows are longer than the context. As in training, only their beginning is scored."
)
NO_PLACE = Kind(
    "no-place", "In {count} of {total} items the prompt has no place for the {part}, which the model never saw."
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
)
TRUNCATED = Kind("truncated", "{count} of {total} prompts were longer than the context, and lost their beginning.")
TIED = Kind("tied", "In {count} of {total} items the best choices are tied, and the first was taken.")
TIES_SHARED = Kind("ties-shared", "In {count} of {total} items the best choices are tied. A tie earns its share.")
TIES_WRONG = Kind("ties-wrong", "In {count} of {total} items the best choices are tied, which counts as wrong.")
CONSTANT_ANSWER = Kind(
    "constant-answer",
    "The answer is nearly constant: {count} of {total} are {answer!r}. The score reflects that habit.",
)
CONSTANT_PLACE = Kind("constant-place", "The answer is nearly constant: {count} of {total} are choice number {place}.")

# The figures
AT_CHANCE = Kind("at-chance", "{metric} is no different from chance ({chance}): its interval includes it.")
BELOW_CHANCE = Kind("below-chance", "{metric} is below chance ({chance}).")
NOT_ABOVE_BASELINE = Kind("not-above-baseline", "{metric} is not shown to beat a rule that knows nothing ({baseline}).")
NO_BASELINE = Kind(
    "no-baseline", "The baseline of {task} is not measured: its scorer failed on a guessed answer ({error})."
)
BASELINE = Kind("baseline", "{score}: {rule}")
ONE_CLUSTER = Kind("one-cluster", "There is one document or picture only, which is too few for an interval.")
NOT_MEASURED = Kind("not-measured", "Not measured: {metrics}. It needs {needs}.")

# The rules that know nothing. A code is a figure's `baseline_rule`, and `-rule`.
Kind("chance-rule", "guessing at random")
Kind("commonest-answer-rule", "always the commonest answer")
Kind("commonest-answer-by-category-rule", "always the commonest answer of its category or kind")
Kind("commonest-position-rule", "always the commonest position")
Kind("commonest-position-by-category-rule", "always the category's commonest position")
Kind("commonest-reply-rule", "always the model's own commonest reply")
Kind("longest-choice-rule", "always the longest choice")
Kind("shortest-choice-rule", "always the shortest choice")
Kind("empty-reply-rule", "always an empty reply")
Kind("uniform-model-rule", "a model to which all tokens are equally likely")


def rule(baseline_rule: str | None) -> Notice:
    return Notice(f"{baseline_rule or 'chance'}-rule")


# A control's verdict. `evidence` is what the control takes away, such as "picture".
CONTROL_FAILED = Kind("control-failed", "{count} items failed in the {control} control, and are left out of it.")
CONTROL_NOT_MEASURED = Kind("control-not-measured", "The {control} control could not be measured.")
EVIDENCE_UNUSED = Kind(
    "evidence-unused",
    "No sign that the model uses the {evidence}: it scores {score} without it, no detectable difference.",
)
EVIDENCE_UNTESTED = Kind(
    "evidence-untested",
    "Too few {kind} to tell whether the model uses the {evidence}. It scores {score} without it.",
)
EVIDENCE_HARMS = Kind("evidence-harms", "The model does better without the {evidence}: {score}.")
EVIDENCE_USED = Kind("evidence-used", "The model uses the {evidence}: without it {metric} goes to {score}.")
EVIDENCE_USED_DOWN_TO = Kind(
    "evidence-used-down-to", "The model uses the {evidence}: without it {metric} goes to {score}, {standing} ({level})."
)
STILL_ABOVE = Kind("still-above", "still above the baseline")
NOW_ABOUT = Kind("now-about", "about the baseline")
NOW_BELOW = Kind("now-below", "below the baseline")
Kind("commonest-answer", "guessing each category's commonest answer gives {score}")  # Only in stored results.
FOLLOWS = Kind(
    "follows",
    "With the options rotated, the answer follows its text in {text} of the items and keeps its letter in {letter}. "
    "A random answer would do each in {chance}.",
)

# Comparing runs
LEFT_OUT = Kind("left-out", "{task} is left out for {run}. {reason}")
MODEL_LEFT_OUT = Kind("model-left-out", "{model} is left out: {error}")
NOTHING_ANSWERED = Kind("nothing-answered", "Every item failed.")
RUN_DIFFERENTLY = Kind("run-differently", "{task}: run differently for {first} and {second} ({changes}).")
SCORED_DIFFERENTLY = Kind("scored-differently", "{task}: scored differently for {first} and {second} ({changes}).")
SCORED_ALIKE = Kind("scored-alike", "{difference} Here both are scored by the rule of {run}.")
IN_TASK = Kind("in-task", "{task}: {notice}")
ABOUT_RUNS = Kind("about-runs", "{runs}: {warning}")
COMPARED_ANYWAY = Kind("compared-anyway", "Compared although their signatures differ: {difference}")
STEPS_ASSUMED = Kind(
    "steps-assumed",
    "Resume files count steps within an epoch. An epoch is taken as {steps:,} steps, the most in any file.",
)
LIMITS_DIFFER = Kind(
    "limits-differ",
    "{task}: {count} replies of {run} were cut off at {limit} tokens, where another run's metric allowed {longest}.",
)
FAILED_IN_RUN = Kind("failed-in-run", "{count} items of {task} failed for {run}, and are left out of the comparison.")
SETTINGS_DIFFER = Kind("settings-differ", "{task}: {first} and {second} also differ in their settings ({changes}).")

# A judge
MODEL_JUDGED = Kind("model-judged", "Model-judged by {judge}: this is a model's opinion, not ground truth.")
SAME_FAMILY = Kind("same-family", "The judge is of the same family as {models}, and judges tend to favour their own.")
PREFERS_FIRST = Kind("prefers-first", "Position bias: the judge picks the reply shown first {share:.0%} of the time.")
PREFERS_SECOND = Kind(
    "prefers-second", "Position bias: the judge picks the reply shown second {share:.0%} of the time."
)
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
OVERLAP_FINDS_COPIES = Kind(
    "overlap-finds-copies", "Overlap finds copies. An item that is not flagged may be there reworded or translated."
)
MIN_K_PROVES_NOTHING = Kind(
    "min-k-proves-nothing",
    "Min-K% Prob ranks suspects and proves nothing: easy text ranks high too. It flags no item.",
)
