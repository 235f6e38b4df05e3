"""The fast path: whatever sequences share (template, examples, picture, question) is computed once."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.attention import Memory, Step, tree_attention
from vlmeval.models.local.preparing import decoder_of
from vlmeval.models.local.tree import Tree, common_length, grow
from vlmeval.models.local.work import Prediction, Reply, Work, embed

Features = dict[int, torch.Tensor]


class FastPath:
    def __init__(self, model: LoadedModel, pack: int) -> None:
        self.pack = pack
        """The most nodes in one forward pass."""
        self._model, self._decoder = model, decoder_of(model.network)
        self._head = model.network.get_output_embeddings()
        self._memory = Memory()
        self._remembered: tuple[int, ...] = ()
        """The tokens whose keys and values open the memory, left there by the last batch."""

    def forget(self) -> None:
        self._memory, self._remembered = Memory(), ()

    def score(self, batch: Sequence[Work]) -> list[list[Prediction]]:
        spans = [span for work in batch for span in work.spans]
        if not spans:
            return [[] for _ in batch]
        tree = grow([span.ids[:-1] for span in spans], [span.scored for span in spans])
        nodes = np.array([node for tail in tree.tails for node in tail])
        targets = np.array([token for span in spans for token in span.ids[-span.scored :]])
        logprobs, greedy = np.zeros(len(nodes)), np.zeros(len(nodes), bool)
        for computed, logits in self._walk(tree, np.unique(nodes), _features(batch), keep_all=False):
            asked = np.flatnonzero((nodes >= computed[0]) & (nodes <= computed[-1]))
            rows = np.searchsorted(computed, nodes[asked])
            table = logits.log_softmax(1)
            picked = table[rows, targets[asked]]
            logprobs[asked] = picked.cpu().numpy()
            greedy[asked] = table.argmax(1).cpu().numpy()[rows] == targets[asked]
        ends = np.cumsum([span.scored for span in spans[:-1]], dtype=int)
        parts = zip(np.split(logprobs, ends), np.split(greedy, ends), strict=True)
        results = ((values.tolist(), bool(flags.all())) for values, flags in parts)
        return [[next(results) for _ in work.spans] for work in batch]

    def generate(self, replies: Sequence[Reply]) -> None:
        tree = grow([reply.work.spans[0].ids for reply in replies], [1] * len(replies))
        last = np.array([tail[0] for tail in tree.tails])
        features = _features([reply.work for reply in replies])
        for computed, logits in self._walk(tree, np.unique(last), features, keep_all=True):
            for row in np.flatnonzero(np.isin(last, computed)).tolist():
                replies[row].choose(logits[np.searchsorted(computed, last[row])])
        # From here each row adds one node a step. The last prompt stays, as the next batch may begin like it.
        visible = tree.sees(last, np.arange(len(tree.tokens)))
        kept = visible[np.argmax(last)]
        remembered = tuple(np.array(tree.tokens)[kept].tolist())
        live = list(replies)
        while going := [row for row, reply in enumerate(live) if not reply.done]:
            live, visible = [live[row] for row in going], visible[going]
            needed = visible.any(0) | kept
            if needed.mean() < 0.75:  # Finished rows' keys and values stop costing time too.
                self._memory.keep(np.flatnonzero(needed))
                visible, kept = visible[:, needed], kept[needed]
            start, positions = len(kept), visible.sum(1)
            visible = np.hstack([visible, np.eye(len(live), dtype=bool)])
            kept = np.pad(kept, (0, len(live)))
            logits = self._forward([reply.ids[-1] for reply in live], positions, {}, Step(self._memory, start, visible))
            for reply, row_logits in zip(live, logits, strict=True):
                reply.choose(row_logits)
        self._memory.keep(np.flatnonzero(kept))
        self._remembered = remembered

    def _walk(
        self, tree: Tree, wanted: np.ndarray, features: Features, keep_all: bool
    ) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        """Run the tree a pack at a time, and yield the wanted nodes of each pack with their logits.

        With `keep_all`, node i ends in slot i. Otherwise the memory holds only the path to the next node.
        """
        # The first wanted node is on the tree's first path, so the nodes before it are a plain sequence.
        start = common_length(self._remembered, tuple(tree.tokens[: wanted[0]]))
        self._remembered, held = (), np.arange(start)
        packs = -(-(len(tree.tokens) - start) // self.pack)
        for nodes in np.array_split(np.arange(start, len(tree.tokens)), packs):
            path = tree.path_to(nodes[0])
            read = np.concatenate([path, nodes])
            chosen = wanted[(wanted >= nodes[0]) & (wanted <= nodes[-1])]
            step = Step(self._memory, len(path), tree.sees(nodes, read), wanted=chosen - nodes[0])
            if keep_all:
                step.start, step.slots = int(nodes[0]), read
            else:
                self._memory.keep(np.searchsorted(held, path))
                held = read
            logits = self._forward(tree.tokens[nodes[0] : nodes[-1] + 1], tree.depths[nodes], features, step)
            if len(chosen):
                yield chosen, logits
        if not keep_all:
            path = np.append(tree.path_to(held[-1]), held[-1])
            self._memory.keep(np.searchsorted(held, path))
            self._remembered = tuple(tree.tokens[node] for node in path)

    def _forward(self, tokens: list[int], positions: np.ndarray, features: Features, step: Step) -> torch.Tensor:
        embeddings = embed(self._model, tokens, features)
        position_ids = torch.from_numpy(positions).to(embeddings.device, torch.long)[None]
        wanted = None if step.wanted is None else torch.from_numpy(step.wanted)
        with tree_attention(self._decoder, step), _last_layer_only_for(self._decoder, wanted):
            output = self._decoder(inputs_embeds=embeddings, position_ids=position_ids, use_cache=False)
        hidden = output.last_hidden_state[0]
        logits: torch.Tensor = self._head(hidden if wanted is None else hidden[wanted])
        return logits.float()


def _features(batch: Sequence[Work]) -> Features:
    return {token: row for work in batch for token, row in work.features.items()}


@contextlib.contextmanager
def _last_layer_only_for(decoder: Any, wanted: torch.Tensor | None) -> Iterator[None]:
    """Nothing reads the last feed-forward block's output at a position that is not scored."""
    block: Any = getattr((decoder.layers if hasattr(decoder, "layers") else decoder.h)[-1], "mlp", None)
    if wanted is None or block is None or hasattr(block, "experts"):
        yield
        return
    whole: list[torch.Tensor] = []

    def narrow(module: Any, args: tuple[torch.Tensor]) -> tuple[torch.Tensor]:
        whole.append(args[0])
        return (args[0][:, wanted],)

    def widen(module: Any, args: Any, output: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(whole.pop()).index_copy_(1, wanted.to(output.device), output)

    with block.register_forward_pre_hook(narrow), block.register_forward_hook(widen):
        yield
