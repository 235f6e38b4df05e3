"""Places in a prompt that a tokenizer never looks across, so that what lies before one is encoded only once.

lm-eval's rule encodes a prompt whole with each of its choices. But the `tokenizers` library first cuts a text at its
added tokens, such as `<|im_start|>`, and then normalises, splits and merges each piece alone. So what follows such a
token is encoded alike whatever stands before it, and a chat template writes one just before the reply:

    <|im_start|>user Is the sun a star?<|im_end|> <|im_start|>assistant Yes
                                                  ^ from here on is enough to find the tokens of ` Yes`

No place in plain text is safe for every tokenizer, so a prompt without an added token has no seam.
"""

import functools
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Seams:
    tokenizer: Any
    _verdicts: dict[int, bool] = field(default_factory=dict)

    def last(self, text: str, ids: list[int]) -> int:
        """Where the text's last seam is, or 0 if it has none. `ids` are its tokens."""
        for token in filter(self._added.__contains__, reversed(ids)):
            if token not in self._verdicts:
                self._verdicts[token] = self._always_cuts(token) and self._passes_self_check(token)
            if self._verdicts[token]:
                return max(text.rfind(self._added[token].content), 0)  # The tokenizer may have added it itself.
        return 0

    @functools.cached_property
    def _added(self) -> dict[int, Any]:
        """None of a tokenizer that is written in Python, or by its user: it may treat a text in any way."""
        is_stock = type(self.tokenizer).__module__.startswith("transformers.")
        return dict(self.tokenizer.added_tokens_decoder) if is_stock and self.tokenizer.is_fast else {}

    def _always_cuts(self, token: int) -> bool:
        """Whether its text is taken for this token wherever it stands."""
        added = self._added[token]
        text = added.content
        if added.normalized or added.single_word or text != text.strip():  # Then its neighbours have a say.
            return False
        # The leftmost and longest added token wins, so none may hold this one or run into its beginning.
        beginnings = tuple(text[:length] for length in range(1, len(text)))
        others = [other.content for other in self._added.values() if other.content != text]
        return not any(text in other for other in others) and not any(
            each.endswith(beginnings) for each in (text, *others)
        )

    def _passes_self_check(self, token: int) -> bool:
        text = self._added[token].content
        probes = [text, f"One, {text}", f"{text}two 3", f"One, {text}two 3"]
        alone, before, after, whole = self.tokenizer(probes, add_special_tokens=False)["input_ids"]
        return bool(alone == [token] and whole == before + after[1:])
