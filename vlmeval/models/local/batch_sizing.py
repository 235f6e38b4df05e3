"""How much work goes through the model at once, and what to do when memory runs out."""

from dataclasses import dataclass

_BATCHES_BEFORE_GROWING = 8


@dataclass(frozen=True)
class Sizes:
    pack: int
    """The most tokens in a pass."""
    nodes: int
    """A batch is closed once its tree is this large."""
    rows: int
    """The most requests in a batch."""

    def halved(self) -> "Sizes":
        return Sizes(max(self.pack // 2, 1), max(self.nodes // 2, 1), max(self.rows // 2, 1))


class BatchSizer:
    """Sizes halve after a batch that ran out of memory, and double again after some that did not.

    So a small GPU settles on what fits, and one oversized item slows only the next few batches.
    """

    def __init__(self, full: Sizes) -> None:
        self._steps = [full]
        self._fitted = 0

    @property
    def sizes(self) -> Sizes:
        return self._steps[-1]

    def note(self, out_of_memory: bool) -> None:
        self._fitted = 0 if out_of_memory else self._fitted + 1
        if out_of_memory and self.sizes.pack > 1:
            self._steps.append(self.sizes.halved())
        elif self._fitted >= _BATCHES_BEFORE_GROWING and len(self._steps) > 1:
            self._steps.pop()
            self._fitted = 0
