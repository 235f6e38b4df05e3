"""See when an option means nothing apart from its list."""

import re

_NAMES_OTHERS = re.compile(
    r"(?i:\b(?:all|none|both|neither|any|either) (?:of )?(?:the )?(?:above|these|them|other|option|choice|answer))"
    r"|\b[A-E]\)?,? ?(?:and|or|nor|&|和|与|或|、) ?\(?[A-E]\b|\([a-e]\),? (?:and|or|nor) \([a-e]\)"
    r"|(?i:\b(?:both|neither) [a-e] (?:and|nor) [a-e]\b)|以上|上述|选项|[都均]不?(?:对|正确)"
)


def names_other_options(option: str) -> bool:
    """As `all of the above` and `A and B` do."""
    return bool(_NAMES_OTHERS.search(option))
