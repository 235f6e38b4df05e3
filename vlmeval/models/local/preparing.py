"""Turn a request into `Work`: render it, tokenise it, place its pictures and fit it to the context."""

import contextlib
import itertools
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from PIL import Image

from vlmeval.data.pictures import open_picture
from vlmeval.errors import ItemError
from vlmeval.languages import tr
from vlmeval.models.custom_code.forward import CustomForward
from vlmeval.models.loaded import LoadedModel, VisionTower
from vlmeval.models.local.processing import PicturesProcessor, process
from vlmeval.models.local.prompts import Prompter, Tokenised, left_out
from vlmeval.models.local.reference import is_prefix_lm
from vlmeval.models.local.transcripts import ScoredTurn, Transcriber
from vlmeval.models.local.work import Features, Inputs, LossWork, Span, Work, closed_windows, fit, windows
from vlmeval.models.minimind.vision import MiniMindVisionTower
from vlmeval.records import CONTROL_MARK, Picture, Request

_FEATURE_BYTES = 64 << 20
"""About how much memory the features of recent pictures may take."""


class _Captured(Exception):
    """Raised to stop a forward pass just before the language model. It holds that model's input."""

    def __init__(self, embeddings: torch.Tensor) -> None:
        self.embeddings = embeddings


@dataclass(frozen=True)
class StockVisionTower:
    """What a stock VLM hands its language model for a picture alone, with the tokens that frame it."""

    model: LoadedModel

    @property
    def marker(self) -> str:
        return str(self.model.processor.image_token)

    def __call__(self, image: Image.Image) -> torch.Tensor:
        return self.embeddings(process(self.model, self.marker, [image], special=False))

    def embeddings(self, inputs: Inputs) -> torch.Tensor:
        """What the language model would be given for these inputs: a row for each token, pictures in place."""

        # Stopping the model at that point works alike for each family and version; `get_image_features` does not.
        def capture(module: Any, args: Any, kwargs: dict[str, Any]) -> None:
            raise _Captured(kwargs["inputs_embeds"][0])

        with decoder_of(self.model.network).register_forward_pre_hook(capture, with_kwargs=True):
            try:
                self.model.network(**inputs)
            except _Captured as captured:
                return captured.embeddings
        raise RuntimeError(tr("The model never called its language model"))


def decoder_of(network: Any) -> Any:
    """The stack of text layers, without the output head."""
    base = network.base_model
    for name in ("text_model", "language_model"):  # Where VLMs keep it.
        if hasattr(base, name):
            return getattr(base, name)
    return base


def _bytes(text: str) -> int:
    return len(CONTROL_MARK.sub("", text).encode(errors="replace"))


class Preparer:
    """Makes the `Work` for a request.

    With a `vision_tower`, a picture is encoded once and stands in the tokens as negative ids, which it shares with no
    other picture. If a picture has three features, `7 <marker> 8` becomes `7 -1 -2 -3 8`, and the next picture gets
    `-4 -5 -6`. So prompts about one picture merge in the token tree, and prompts about two part where they should.

    Without one, the processor's output goes to the network whole. With `sharing`, prompts that follow one another and
    have the same pictures share its work on them.
    """

    def __init__(self, prompter: Prompter, vision_tower: VisionTower | None, sharing: bool = False) -> None:
        self._prompter = prompter
        self._model = prompter.model
        self._vision_tower = vision_tower
        self._sharing = sharing
        self._latest: PicturesProcessor | None = None
        self._transcriber = Transcriber(prompter)
        self._seen: OrderedDict[str, Features] = OrderedDict()
        """The features of recent pictures by digest, the one least recently used first."""
        self._ahead: dict[str, torch.Tensor] = {}
        """By digest, the features that `look_ahead` has made and no request has used yet."""
        self._unused_ids = itertools.count(-1, -1)

    def __call__(self, request: Request, tokenised: Tokenised | None = None) -> Work:
        if request.kind == "loss":
            return self._conversations(request)
        if request.kind == "rolling":
            return self._rolling(request, self._prompter.render(request))

        tokenised = tokenised or self._prompter.tokenise([request])[0]
        features: Features = {}
        spans: tuple[Span, ...] = ()
        truncated = False
        for context in tokenised.contexts:
            ids, inputs = self._with_pictures(context.text, context.ids, request.pictures, features)
            fitted, was_cut = self._fit(request, ids, context.tails, inputs)
            spans += fitted
            truncated |= was_cut
        prompt = tokenised.prompt
        return Work(request, prompt, spans, truncated, features, left_out(request, prompt, self._prompter.render))

    def look_ahead(self, requests: Iterable[Request], most: int) -> None:
        """If the first request has a new picture, encode it with the next. MiniMind-V's are too small to go alone."""
        if not self._sharing or not isinstance(self._vision_tower, MiniMindVisionTower):
            return
        wanted: dict[str, Picture] = {}
        for request in requests:
            for picture in request.pictures:
                if picture.digest not in self._seen and picture.digest not in self._ahead:
                    wanted[picture.digest] = picture
            if not wanted or len(wanted) >= most:
                break
        if not wanted:
            return
        opened = []

        def images() -> Iterator[Image.Image]:
            """One at a time, as each may be a photograph of hundreds of megabytes."""
            for digest, picture in wanted.items():
                with contextlib.suppress(ItemError):  # It fails again in its own request.
                    yield open_picture(picture)
                    opened.append(digest)

        features = self._vision_tower.together(images())
        self._ahead |= zip(opened, features, strict=True)

    def _rolling(self, request: Request, document: str) -> Work:
        prompter = self._prompter
        # With no BOS, as the first window opens with the prefix anyway.
        ids = prompter.encode_to_end(document) if request.with_end else prompter.encode(document, bos=False)
        ends_in_eos = request.with_end and ids[-1] == self._model.tokenizer.eos_token_id
        cut = closed_windows if ends_in_eos else windows
        spans = tuple(cut(ids, prompter.prefix_id, request.window, request.stride))
        of_text = spans[:-1] if ends_in_eos and spans[-1].scored == 1 else spans
        scored = (span.ids[-span.scored :] for span in of_text) if len(of_text) > 1 else ()
        sizes = tuple(_bytes(self._model.tokenizer.decode(list(each))) for each in scored)
        if request.with_end:
            owners = (0,) * len(spans)
            return LossWork(
                request,
                document,
                spans,
                window_bytes=sizes,
                owners=owners,
                byte_counts=(_bytes(document),),
                ends_in_eos=ends_in_eos,
            )
        return Work(request, document, spans, window_bytes=sizes)

    def _conversations(self, request: Request) -> LossWork:
        """A span for each of the assistant's turns. They begin alike, so a prefix tree reads a conversation once."""
        wholes = []
        spans = []
        owners = []
        byte_counts = []
        features: Features = {}
        cut_off = False
        conversations = [(*request.messages, *ending) for ending in request.endings or [()]]
        for owner, messages in enumerate(conversations):
            whole = self._transcriber.write(messages, request)
            if request.pictures:  # Each turn gets as many pictures as it has markers, so a miscount would drop some.
                self._check_places(whole.count(self._model.marker), len(request.pictures))
            wholes.append(whole)
            byte_counts.append(0)
            for turn in self._transcriber.scored_turns(messages, request, whole):
                span = self._turn_span(whole, turn, request, features)
                text = whole[turn.start : turn.text_end]
                if len(span.ids) > self._model.info.context:
                    cut_off = True
                    span, text = self._cut(span)
                if span.scored:
                    spans.append(span)
                    owners.append(owner)
                    byte_counts[owner] += _bytes(text)
        if request.endings and cut_off:  # The longer reply would gain by losing its end.
            raise ItemError("The pair does not fit the context of {context} tokens.", context=self._model.info.context)

        first = replace(request, messages=conversations[0])
        omitted = left_out(first, wholes[0], lambda less: self._transcriber.write(less.messages, less))
        return LossWork(
            request,
            wholes[0],
            tuple(spans),
            features=features,
            left_out=omitted,
            owners=tuple(owners),
            byte_counts=tuple(byte_counts),
            cut_off=cut_off,
        )

    def _turn_span(self, whole: str, turn: ScoredTurn, request: Request, features: Features) -> Span:
        def tokens(text: str) -> tuple[list[int], Inputs]:
            shown = request.pictures[: text.count(self._model.marker)] if request.pictures else ()
            return self._with_pictures(text, self._prompter.encode(text), shown, features)

        if request.pictures and is_prefix_lm(self._model):  # Its processor ends any text as a prompt, with a newline.
            prompt, inputs = tokens(whole[: turn.start].removesuffix("\n"))
            reply = self._model.tokenizer.encode(whole[turn.start : turn.end], add_special_tokens=False)
            return Span((*prompt, *reply), len(reply), inputs)
        before, _ = tokens(whole[: turn.start])
        ids, inputs = tokens(whole[: turn.end])
        # A token that begins in the header and ends in the reply, as " Hello" does after "Assistant:", is scored.
        start = min(len(before), len(ids))
        while start and before[start - 1] != ids[start - 1]:
            start -= 1
        return Span(tuple(ids), len(ids) - max(start, 1), inputs)  # Nothing predicts the very first token.

    def _cut(self, span: Span) -> tuple[Span, str]:
        """As much of a turn as fits the context, and its text. Trainers keep a row's beginning too."""
        ids = span.ids[: self._model.info.context]
        scored = ids[len(span.ids) - span.scored :]
        return Span(ids, len(scored), span.inputs), self._model.tokenizer.decode(scored, skip_special_tokens=True)

    def _with_pictures(
        self, text: str, ids: list[int], pictures: tuple[Picture, ...], features: Features
    ) -> tuple[list[int], Inputs]:
        """The text's tokens with its pictures in place, and the processor's output if the network must place them."""
        if not pictures:
            return ids, {}
        if self._vision_tower:
            placed, found = self._place(ids, pictures, self._vision_tower)
            features.update(found)
            return placed, {}
        if isinstance(network := self._model.network, CustomForward):
            marker = self._marker_id(ids, len(pictures))
            widened = [each for token in ids for each in (network.placeholders if token == marker else [token])]
            return widened, network.picture_inputs([open_picture(picture) for picture in pictures])
        inputs = self._process(text, pictures)
        return inputs["input_ids"][0].tolist(), inputs  # The processor has widened each marker to its placeholders.

    def _process(self, text: str, pictures: tuple[Picture, ...]) -> Inputs:
        special = self._prompter.wants_special_tokens(text)
        if not self._sharing:
            return process(self._model, text, [open_picture(picture) for picture in pictures], special)
        if not self._latest or self._latest.digests != [picture.digest for picture in pictures]:
            self._latest = None  # Its pictures go before the next are decoded.
            self._latest = PicturesProcessor(self._model, pictures)
        return self._latest(text, special)

    def _fit(
        self, request: Request, ids: list[int], tails: list[list[int]], inputs: Inputs
    ) -> tuple[tuple[Span, ...], bool]:
        """A span for each tail, and whether any lost its beginning to fit the model's context."""
        context = self._model.info.context
        # A reply needs room of its own. In scoring, the last token is predicted and never read, so one more fits.
        room = context - request.max_new_tokens if request.kind == "generate" else context + 1
        longest = max(map(len, tails))
        if longest >= room:
            raise ItemError("The answer alone does not fit the context of {context} tokens.", context=context)
        spans = []
        for tail in tails:
            fitted = fit(ids + tail, room, has_pictures=bool(request.pictures))
            spans.append(Span(tuple(fitted), len(tail), inputs))
        truncated = len(ids) + longest > room
        return tuple(spans), truncated

    def _place(
        self, ids: list[int], pictures: tuple[Picture, ...], vision_tower: VisionTower
    ) -> tuple[list[int], Features]:
        """The tokens with each marker replaced by its picture's negative ids, and the features of those ids."""
        marker = self._marker_id(ids, len(pictures))
        placed: list[int] = []
        features: Features = {}
        remaining = iter(pictures)
        for token in ids:
            if token == marker:
                rows = self._features_of(next(remaining), vision_tower)
                placed.extend(rows.keys())
                features.update(rows)
            else:
                placed.append(token)
        return placed, features

    def _marker_id(self, ids: list[int], pictures: int) -> int:
        marker: int = self._model.tokenizer.convert_tokens_to_ids(self._model.marker)
        self._check_places(ids.count(marker), pictures)
        return marker

    def _check_places(self, places: int, pictures: int) -> None:
        if places != pictures:
            raise ItemError(
                "The prompt has {places} places ({marker}) for {pictures} pictures.",
                places=places,
                marker=self._model.marker,
                pictures=pictures,
            )

    def _features_of(self, picture: Picture, vision_tower: VisionTower) -> Features:
        """The picture's features by id. No id is given twice, or remembered keys could pass for another picture's."""
        if picture.digest not in self._seen:
            rows = self._ahead.pop(picture.digest, None)
            if rows is None:
                rows = vision_tower(open_picture(picture))
            while self._seen and len(self._seen) * rows.nbytes > _FEATURE_BYTES:
                self._seen.popitem(last=False)
            self._seen[picture.digest] = {next(self._unused_ids): row for row in rows}
        self._seen.move_to_end(picture.digest)
        return self._seen[picture.digest]
