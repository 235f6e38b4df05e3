"""What a data set's README says, in its YAML header, of where each split's files are."""

import functools
from typing import Any

from vlmeval.task import Source


@functools.lru_cache(maxsize=4)
def configs(card: str) -> list[dict[str, Any]]:
    import yaml

    if not card.startswith("---"):
        return []
    header = yaml.safe_load(card.split("\n---")[0]) or {}
    return list(header.get("configs", []))


def patterns(card: str, source: Source) -> list[str]:
    """The glob patterns of this split's files. A lone config is the default, by any name."""
    listed = configs(card)
    if source.config != "default" or len(listed) > 1:
        listed = [config for config in listed if config["config_name"] == source.config]
    found: list[str] = []
    for config in listed:
        for entry in config.get("data_files", []):
            if isinstance(entry, dict) and entry["split"] == source.split:
                path = entry["path"]
                found.extend([path] if isinstance(path, str) else path)
    return found
