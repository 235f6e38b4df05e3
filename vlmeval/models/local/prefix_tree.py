"""The prefix tree: whatever sequences share (template, examples, picture, question) is computed once.

A batch's sequences are merged into a tree (`token_tree.py`). Its nodes go through the model as one row without
padding, a pack at a time, and each attends only to its ancestors (`attention.py`). In the examples, letters are tokens.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.attention import KvCache, Step, tree_attention
from vlmeval.models.local.logits import look_up, rows_per_part
from vlmeval.models.local.next_token import Choose, choose_tokens
from vlmeval.models.local.preparing import decoder_of
from vlmeval.models.local.token_tree import Tree, common_length, grow
from vlmeval.models.local.work import Features, Prediction, Reply, Work, by_work, embed

_COMPACT_BELOW = 0.75
"""Generation frees the slots of finished replies once less than this share of the cache is still needed."""


class PrefixTreePath:
    def __init__(self, model: LoadedModel, pack: int) -> None:
        self.pack = pack
        """The most nodes in one forward pass."""
        self._model = model
        self._decoder = decoder_of(model.network)
        self._head = model.network.get_output_embeddings()
        self._cache = KvCache()
        self._cached_tokens: tuple[int, ...] = ()
        """The tokens whose keys and values open the cache, left there by the last batch."""

    def forget(self) -> None:
        """Drop all keys and values. After a failure they may hold a NaN, or the room that a retry needs."""
        self._cache = KvCache()
        self._cached_tokens = ()

    def score(self, batch: Sequence[Work]) -> list[list[Prediction]]:
        """For each work, a prediction for each of its spans.

        A token is predicted by the logits of the node before it, so a span's last token need not be in the tree.
        The prompt `a b` with the choices `c d`, `c e` and `f` makes a tree of just `a b c`, nodes 0 to 2. Each scored
        token is then one look-up in a node's logits:

            span       a b c d     a b c e     a b f
            nodes          1 2         1 2         1
            targets        c d         c e         f
        """
        spans = [span for work in batch for span in work.spans]
        if not spans:
            return [[] for _ in batch]
        tree = grow([span.ids[:-1] for span in spans], [span.scored for span in spans])
        wanted, places = np.unique([node for tail in tree.tails for node in tail], return_inverse=True)
        parts = (logits for _, logits in self._walk(tree, wanted, _features(batch), keep_all=False))
        return by_work(batch, look_up(parts, places, spans, overwrite=True))

    def generate(self, replies: Sequence[Reply], choose: Choose = choose_tokens) -> None:
        """Write all the replies to their ends, side by side.

        The prompts are walked as a tree, which gives each reply its first token. From then on, one pass takes the
        latest token of every unfinished reply and puts it in a new slot. `visible` has a row for each such reply,
        which marks the slots of its own prompt and tokens. Say `a b` is answered by `p q`, and `a c` by `x y z`:

                        the prompts     first pass      second pass
            slots       a b c           a b c p x       a c x y
            `a b` sees  1 1 0           1 1 0 1 0
            `a c` sees  1 0 1           1 0 1 0 1       1 1 1 1
            chosen      p, x            q, y            z

        `q` ends its reply, so before the second pass the slots of `b` and `p` are freed.
        """
        tree = grow([reply.work.spans[0].ids for reply in replies], [1] * len(replies))
        prompt_ends = np.array([tail[0] for tail in tree.tails])
        self._choose_first_tokens(replies, tree, prompt_ends, choose)

        visible = tree.sees(prompt_ends, np.arange(len(tree.tokens)))
        # The slots of the tree's last prompt outlive its reply, as the next batch may begin like it.
        kept = visible[np.argmax(prompt_ends)]
        last_prompt = tuple(np.array(tree.tokens)[kept].tolist())
        live = list(replies)
        while unfinished := [row for row, reply in enumerate(live) if not reply.done]:
            live = [live[row] for row in unfinished]
            visible = visible[unfinished]

            # A masked slot still costs time in attention. So does moving slots, hence not at every step.
            needed = visible.any(0) | kept
            if needed.mean() < _COMPACT_BELOW:
                self._cache.keep(np.flatnonzero(needed))
                visible = visible[:, needed]
                kept = kept[needed]

            first_free_slot = visible.shape[1]
            positions = visible.sum(1)  # A token's position is the number of tokens before it in its own sequence.
            visible = np.hstack([visible, np.eye(len(live), dtype=bool)])
            kept = np.pad(kept, (0, len(live)))
            latest = [reply.ids[-1] for reply in live]
            hidden = self._forward(latest, positions, {}, Step(self._cache, first_free_slot, visible, decoding=True))
            for part in self._parts(len(live)):
                choose(live[part], self._logits(hidden[part]))
        self._cache.keep(np.flatnonzero(kept))
        self._cached_tokens = last_prompt

    def _choose_first_tokens(
        self, replies: Sequence[Reply], tree: Tree, prompt_ends: np.ndarray, choose: Choose
    ) -> None:
        """Run the prompts, leaving node i in slot i. Replies to the same prompt choose from the same logits."""
        features = _features([reply.work for reply in replies])
        for computed, logits in self._walk(tree, np.unique(prompt_ends), features, keep_all=True):
            ready = np.flatnonzero(np.isin(prompt_ends, computed))
            choose([replies[index] for index in ready.tolist()], logits[np.searchsorted(computed, prompt_ends[ready])])

    def _walk(
        self, tree: Tree, wanted: np.ndarray, features: Features, keep_all: bool
    ) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        """Run the tree a pack at a time, and yield the wanted nodes with their logits, a part at a time.

        A pack is a run of consecutive nodes, and `wanted` ascends. As the order is depth first, any ancestor that a
        pack's nodes have outside it is on the path to its first node. A pass reads that path and the pack, no more.

        With `keep_all`, node i ends in slot i, since generation goes on from every prompt. Otherwise the pack
        overwrites the branches that are finished, so the cache grows with the tree's depth and not with its size.
        For `a b c d`, `a b e` and `a f`, in packs of two:

            pack    path    slots afterwards    with `keep_all`
            a b             a b                 a b
            c d     a b     a b c d             a b c d
            e f     a b     a b e f             a b c d e f

        Without `keep_all`, the last sequence, `a f`, then stays cached. A next tree of `a f g` runs only `g`.
        """
        # The first wanted node is on the tree's first path, so the nodes before it are a plain sequence. The wanted
        # node itself must run even if it is cached, because the cache holds no logits.
        reused = common_length(self._cached_tokens, tuple(tree.tokens[: wanted[0]]))
        self._cached_tokens = ()  # Its slots are about to be overwritten, and the walk may fail halfway.
        held = np.arange(reused)  # The node in each slot.

        remaining = np.arange(reused, len(tree.tokens))
        packs = math.ceil(len(remaining) / self.pack)
        for nodes in np.array_split(remaining, packs):
            first, last = nodes[0], nodes[-1]
            path = tree.path_to(first)
            read = np.concatenate([path, nodes])
            visible = tree.sees(nodes, read)
            chosen = wanted[(wanted >= first) & (wanted <= last)]
            if keep_all:
                step = Step(self._cache, int(first), visible, slots=read, wanted=chosen - first)
            else:
                self._cache.keep(np.searchsorted(held, path))
                held = read
                step = Step(self._cache, len(path), visible, wanted=chosen - first)
            hidden = self._forward(tree.tokens[first : last + 1], tree.depths[nodes], features, step)
            for part in self._parts(len(chosen)):
                yield chosen[part], self._logits(hidden[part])
        if not keep_all:
            self._keep_last_sequence(tree, held)

    def _keep_last_sequence(self, tree: Tree, held: np.ndarray) -> None:
        """Requests come sorted, so the next batch is likeliest to begin as this one ended."""
        last = held[-1]
        path = np.append(tree.path_to(last), last)
        self._cache.keep(np.searchsorted(held, path))
        self._cached_tokens = tuple(tree.tokens[node] for node in path)

    def _forward(self, tokens: list[int], positions: np.ndarray, features: Features, step: Step) -> torch.Tensor:
        """One pass of the model. It gives the last hidden state of each token that the step wants."""
        embeddings = embed(self._model, tokens, features)
        position_ids = torch.from_numpy(positions).to(embeddings.device, torch.long)[None]
        wanted = None if step.wanted is None else torch.from_numpy(step.wanted)
        with tree_attention(self._decoder, step), _last_layer_only_for(self._decoder, wanted):
            output = self._decoder(inputs_embeds=embeddings, position_ids=position_ids, use_cache=False)
        hidden: torch.Tensor = output.last_hidden_state[0]
        return hidden if wanted is None else hidden[wanted]

    def _parts(self, rows: int) -> list[slice]:
        """Runs of rows that are short enough for their logits to be held."""
        most = rows_per_part(self._model.network)
        if self._head.weight.is_cpu:  # Logits that are much larger than the head only push it out of the cache.
            most = min(most, max(2 * self._head.weight.shape[1], 128))
        return [slice(at, at + most) for at in range(0, rows, most)]

    def _logits(self, hidden: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self._head(hidden)
        return logits.float()


def _features(batch: Sequence[Work]) -> Features:
    return {token: row for work in batch for token, row in work.features.items()}


@contextlib.contextmanager
def _last_layer_only_for(decoder: Any, wanted: torch.Tensor | None) -> Iterator[None]:
    """Run the last layer's queries, output and feed-forward block on the wanted positions alone.

    Nothing reads them at a position that is not scored: no layer follows to make keys and values of them.
    """
    if wanted is None:
        yield
        return
    layers = decoder.layers if hasattr(decoder, "layers") else decoder.h  # GPT-2 calls them `h`.
    with contextlib.ExitStack() as hooks:
        for name, block in layers[-1].named_modules():
            if name in ("self_attn.q_proj", "self_attn.o_proj", "mlp") and not hasattr(block, "experts"):
                hooks.enter_context(_only_for(block, wanted))
        yield


@contextlib.contextmanager
def _only_for(block: Any, wanted: torch.Tensor) -> Iterator[None]:
    """The block gives zeros at the other positions."""
    whole: list[torch.Tensor] = []

    def narrow(module: Any, args: tuple[torch.Tensor]) -> tuple[torch.Tensor]:
        whole.append(args[0])
        return (args[0][:, wanted],)

    def widen(module: Any, args: Any, output: torch.Tensor) -> torch.Tensor:
        rows, positions = whole.pop().shape[:2]
        widened = output.new_zeros(rows, positions, output.shape[2])
        widened[:, wanted] = output  # Not `index_copy_`, which MPS lacks in torch 2.6 and 2.7.
        return widened

    with block.register_forward_pre_hook(narrow), block.register_forward_hook(widen):
        yield
