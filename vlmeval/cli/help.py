"""A command's --help, with its options under headings."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

from vlmeval.options import ANY_RUN, GROUPS, OPTIONS

_FEW = 12  # So few options need no headings.


class GroupedCommand(TyperCommand):
    """typer's own panels are drawn by rich, which takes longer to import than all of --help."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        groups = [group for group in GROUPS if group is not ANY_RUN and len(parameters) > _FEW]
        headings = {name: option.group.heading for name, option in OPTIONS.items() if option.group in groups}
        sections = defaultdict(list)
        for parameter in parameters:
            record = parameter.get_help_record(ctx)
            if record and parameter.param_type_name == "argument":
                name, description = record
                sections["Arguments"].append((name.partition(" <")[0], description))  # Without its Python type.
            elif record:
                sections[headings.get(parameter.name or "", "Options")].append(record)
        for heading in ("Arguments", "Options", *(group.heading for group in groups)):
            if sections[heading]:
                with formatter.section(heading):
                    formatter.write_dl(sections[heading])
