"""Say why transformers could not load something: in whole sentences, and with the command if a package is missing."""

import re

from vlmeval.languages import tr

_IN_VISION_EXTRA = ("torchvision",)
# transformers has no one error for a missing package, so it is known by its words.
_MISSING = re.compile(
    r"requires the ([\w-]+) library but it was not found"
    r"|Package `([\w-]+)` is required"
    r"|Missing optional dependencies: ([\w-]+)"
    r"|not found in your environment: ([\w, -]+)\. Run"
    r"|No module named '(torchvision)"
)


def explain(error: BaseException) -> str:
    """What follows "cannot be loaded:", with its full stop."""
    packages = _missing_packages(error)
    if not packages:
        return _first_sentence(error)
    command = f"pip install {' '.join(packages)}"
    needs = tr("it needs {packages}, which this environment lacks.", packages=tr(" and ").join(packages))
    if all(package in _IN_VISION_EXTRA for package in packages):
        return tr(
            '{needs} Run `pip install ".[vision]"` in your clone of vlmeval, or `{command}`.',
            needs=needs,
            command=command,
        )
    return tr("{needs} Run `{command}`.", needs=needs, command=command)


def _missing_packages(error: BaseException | None) -> list[str]:
    """A failed lazy import is raised again in other words, so the error's causes are read too."""
    while error is not None:
        names = [match[match.lastindex or 0] for match in _MISSING.finditer(str(error))]
        if names:
            return sorted(set(", ".join(names).lower().split(", ")))
        error = error.__cause__
    return []


def _first_sentence(error: BaseException) -> str:
    """The message up to the first line that ends a sentence. transformers wraps its lines in mid-sentence."""
    kept = []
    for line in str(error).strip().splitlines():
        if not line.strip():
            break
        kept.append(line.strip())
        if kept[-1].endswith((".", "!", "?")):
            break
    text = " ".join(kept) or type(error).__name__
    return text if text.endswith((".", "!", "?")) else f"{text}."
