"""Write docs/options.md from the options' records. A test checks that it is current."""

from pathlib import Path

from vlmeval.cli.options import help_of
from vlmeval.options import GROUPS, OPTIONS

PATH = Path(__file__).parents[1] / "docs/options.md"


def page() -> str:
    lines = [
        "# Options",
        "",
        "Made by `scripts/option_table.py`. `vlmeval COMMAND --help` says which of these a command takes.",
        "",
        "In Python and `run.toml`, pairs such as KEY=VALUE are a mapping, and repeated names are a list.",
    ]
    for group in GROUPS:
        lines += ["", f"## {group.heading}", "", "| Option | In Python | |", "|---|---|---|"]
        for option in (option for option in OPTIONS.values() if option.group is group):
            usage = f"{option.flags} {option.value_name}".strip()
            cells = [f"`{usage}`", f"`{option.name}`", help_of(option.name, option.help).replace("<", "&lt;")]
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PATH.write_text(page(), encoding="utf-8")
