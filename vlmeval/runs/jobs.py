"""Turn each item into jobs: its own request, and those for its controls, samples and reviews."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from vlmeval.controls import chosen_controls
from vlmeval.models.backend import ModelInfo
from vlmeval.options import SAMPLING_TEMPERATURE, AskOptions
from vlmeval.options.scopes import CONTROLLED, RETRIEVED
from vlmeval.records import Message, Request, Response, Sample, content_hash
from vlmeval.runs import prompting
from vlmeval.runs.selection import Selection
from vlmeval.scoring import judging
from vlmeval.scoring.retrieval import BLOCK
from vlmeval.store.folder import Item
from vlmeval.store.format import ItemKeys


@dataclass(frozen=True)
class Job:
    """A request for the model, the judge, the verifier or the sandbox. It may be made from earlier responses."""

    worker: str
    make: Callable[..., Request]
    needs: tuple[str, ...] = ()
    """The keys of the responses that `make` takes."""


@dataclass(frozen=True)
class _Turn:
    """An item as it was asked, plainly or under a control, and the key of the model's reply."""

    sample: Sample
    request: Request
    key: str


class JobBuilder:
    """Collects a task's jobs, each under the key that its response will have in the journal.

    Stored runs resume by these keys, so a change in the way that they are made takes a new format.
    """

    def __init__(self, selection: Selection, options: AskOptions, reviewers: Mapping[str, ModelInfo]) -> None:
        self._selection = selection
        self._task = selection.task
        self._options = options
        self._reviewers = reviewers
        controls = chosen_controls(options) if CONTROLLED.include(selection) else []
        everything = selection.everything() if any(control.draws_on_all for control in controls) else ()
        self._controls = [(control, control.alter(everything, options.seed)) for control in controls]
        self._conversations: dict[tuple[str, str], tuple[_Turn, ...]] = {}
        """For an item's id and a control's name, or "" for none: the turns up to and including that item."""
        self._by_id = {sample.id: sample for sample in selection.samples} if RETRIEVED.include(selection) else {}
        self.jobs: dict[str, Job] = {}
        self.prompt_hashes: list[str] = []

    def add(self, sample: Sample, common: Request) -> Item:
        """`common` holds what all of the task's requests share."""
        request, choice_indices = self._request(sample, common)
        earlier = self._earlier(sample, "")
        self.prompt_hashes.append(_prompt_hash(sample, request, earlier))
        key = self._take_turn(sample, request, "")
        reviews = self.add_reviews(sample, [key], earlier)

        controls = {}
        for control, alter in self._controls:
            # The whole conversation goes without the evidence, so the earlier replies cannot pass it on.
            changed = control.change(self._request(alter(sample), common)[0]) if control.applies(sample) else request
            control_key = self._take_turn(sample, changed, control.name)
            if control_key != key or control.applies(sample):
                controls[control.name] = control_key
                reviews |= self.add_reviews(sample, [control_key], self._earlier(sample, control.name))

        sampled = [self._ask(sample, draw, earlier) for draw in self._draws(sample, request)]
        reviews |= self.add_reviews(sample, sampled, earlier)
        if "verifier" in self._reviewers and not reviews:
            reviews = {reply: self._review("verifier", sample, reply, ()) for reply in sampled}
        keys = ItemKeys(
            key=key,
            controls=controls,
            sampled=tuple(sampled),
            reviews=reviews,
            choice_indices=choice_indices,
            block=self._ask_block(sample, common) if RETRIEVED.include(self._selection) else (),
        )
        return Item(sample, keys)

    def add_reviews(self, sample: Sample, replies: Sequence[str], earlier: Sequence[_Turn] = ()) -> dict[str, str]:
        """Have these replies run or graded, if the task wants that. Gives the key of each one's review."""
        if self._task.scorer.asks_for_reply:
            asking = {
                key: prompting.for_last_reply(self.jobs[key].make(), self._task.max_new_tokens) for key in replies
            }
            return {key: self._ask(sample, request, ()) for key, request in asking.items()}
        if self._task.program:
            worker = "sandbox"
        elif self._task.judged and "judge" in self._reviewers:
            worker = "judge"
        else:
            return {}
        return {reply: self._review(worker, sample, reply, earlier) for reply in replies}

    def _ask_block(self, sample: Sample, common: Request) -> tuple[str, ...]:
        """Each caption of the item's block, after that caption's own question, with this item's picture."""
        keys = []
        for name in sample.extra[BLOCK]:
            request, _ = self._request(self._by_id[name], common)
            keys.append(self._ask(sample, prompting.with_picture(request, sample.pictures[0]), ()))
        return tuple(keys)

    def _earlier(self, sample: Sample, control: str) -> tuple[_Turn, ...]:
        return self._conversations[sample.follows, control] if sample.follows else ()

    def _take_turn(self, sample: Sample, request: Request, control: str) -> str:
        earlier = self._earlier(sample, control)
        key = self._ask(sample, request, earlier)
        self._conversations[sample.id, control] = (*earlier, _Turn(sample, request, key))
        return key

    def _request(self, sample: Sample, common: Request) -> tuple[Request, tuple[int, ...]]:
        examples = self._selection.examples.get(sample.id, ())
        messages = prompting.messages(self._task, sample, examples, common.chat)
        if self._options.system and self._task.use_chat:
            messages = prompting.with_system(messages, self._options.system, common.chat)
        request = replace(common, messages=messages)
        if sample.conversation:
            request = replace(request, tools=sample.conversation.tools, endings=sample.conversation.endings)
        if request.kind == "loglikelihood":
            return prompting.with_choices(request, self._task, sample)
        if request.temperature:
            request = replace(request, seed=self._seed(sample, -1))
        return request, ()

    def _draws(self, sample: Sample, request: Request) -> list[Request]:
        """The requests of `--samples`."""
        if request.kind != "generate" or not self._options.samples:
            return []
        temperature = self._options.temperature or SAMPLING_TEMPERATURE
        seeds = [self._seed(sample, draw) for draw in range(self._options.samples)]
        return [replace(request, temperature=temperature, seed=seed) for seed in seeds]

    def _seed(self, sample: Sample, draw: int) -> int:
        """Each item has its own, so that no batch, order or limit changes its draws."""
        return int(content_hash([self._options.seed, sample.id, draw], 7), 16)

    def _ask(self, sample: Sample, request: Request, earlier: Sequence[_Turn]) -> str:
        if not earlier:
            self.jobs[request.key] = Job("model", lambda: request)
            return request.key

        def with_history(*replies: Response) -> Request:
            history = []
            for turn, reply in zip(earlier, replies, strict=True):
                history += prompting.exchange(turn.request, reply.reply)
            return prompting.with_history(request, history)

        # The earlier replies are not known yet, so their keys stand in for them.
        needs = tuple(turn.key for turn in earlier)
        key = content_hash([request.key, needs], 24)
        self.jobs[key] = Job("model", with_history, needs)
        return key

    def _review(self, worker: str, sample: Sample, reply_key: str, earlier: Sequence[_Turn]) -> str:
        def make(*replies: Response) -> Request:
            texts = [reply.reply for reply in replies]
            if self._task.program and worker == "sandbox":
                return Request("execute", (Message("user", self._task.program(sample, texts[-1])),))
            turns = [*(turn.sample for turn in earlier), sample]
            reviewer = self._reviewers[worker]
            if worker == "judge":
                return replace(judging.grade_request(turns, texts), chat=reviewer.chat)
            # A server scores plain text only.
            return replace(judging.verify_request(turns, texts), chat=reviewer.chat and not reviewer.remote)

        # The key covers all that the reviewer is shown, so a corrected reference is reviewed again.
        needs = (*(turn.key for turn in earlier), reply_key)
        if worker == "sandbox":  # Its program may take anything from the sample.
            shown = content_hash(replace(sample, id="", cluster="", categories={}), 24)
        else:
            shown = make(*[Response()] * len(needs)).key
        key = content_hash([worker, shown, needs], 24)
        self.jobs[key] = Job(worker, make, needs)
        return key


def _prompt_hash(sample: Sample, request: Request, earlier: Sequence[_Turn]) -> str:
    """Stored runs compare by this, so the way that it is made must never change."""
    parts: list[object] = [request.messages, request.continuations]
    if earlier and (sample.lead_in or any(turn.sample.lead_in for turn in earlier)):
        parts.append("in order")  # The request alone does not show how a lead-in is placed among the earlier turns.
    return content_hash(parts)
