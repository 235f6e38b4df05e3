"""Write docs/options.md from the commands' options. A test checks that it is current."""

from pathlib import Path

from vlmeval.cli import options

PATH = Path(__file__).parents[1] / "docs/options.md"
GROUPS = {"Any run": options.LABEL | options.LANGUAGE | options.OVERWRITE, **options.GROUPS}


def page() -> str:
    lines = [
        "# Options",
        "",
        "Made by `scripts/option_table.py`. `vlmeval COMMAND --help` says which of these a command takes.",
        "",
        "In Python and `run.toml`, pairs such as KEY=VALUE are a mapping, and repeated names are a list.",
    ]
    for title, table in GROUPS.items():
        lines += ["", f"## {title}", "", "| Option | In Python | |", "|---|---|---|"]
        for name, (_, flag, value, help) in table.items():
            cells = [f"`{flag} {value}".strip() + "`", f"`{name}`", help.replace("<", "&lt;")]
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PATH.write_text(page(), encoding="utf-8")
