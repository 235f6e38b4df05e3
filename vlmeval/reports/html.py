"""Self-contained pages, each in every language. Templates escape everything, and the script sets only text."""

import functools
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from vlmeval import languages
from vlmeval.controls import CONTROLS
from vlmeval.languages.names import axis_name
from vlmeval.notices import merged_by_task
from vlmeval.reports import charts, explanations, formatting, highlights, item_browser, notes, tables
from vlmeval.store.files import Damaged
from vlmeval.store.folder import RunFolder
from vlmeval.store.results import RunResults


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    modules = {"formatting": formatting, "tables": tables, "charts": charts, "notes": notes, "highlights": highlights}
    environment.globals |= modules | {"tr": languages.tr, "explain": explanations}
    environment.globals |= {"controls": CONTROLS, "axis_name": axis_name}
    environment.filters |= {"shareable": formatting.without_folders, "merged_by_task": merged_by_task}
    return environment


def render(template: str, title: str, items: str = "", **values: Any) -> str:
    """`template` is the page's body. `items` is the data of its item browser, if it has one."""
    bodies = {}
    words = {}
    for language in languages.LANGUAGES:
        with languages.speaking(language):
            bodies[language] = Markup(_environment().get_template(template).render(values, language=language))
            words[language] = item_browser.words()
    frame = _environment().get_template("base.html")
    script = Markup(item_browser.as_script(words))
    return frame.render(
        title=title,
        kind=Path(template).stem,
        made_in=languages.current(),
        bodies=bodies,
        items=Markup(items),
        words=script,
    )


def _hides_items(folder: RunFolder, name: str) -> bool:
    try:
        return folder.header(name).hide_items
    except Damaged:  # Then nothing says that they may be shown.
        return True


def run_page(folder: RunFolder, results: RunResults) -> str:
    lists = {}
    for name, task in results.tasks.items():
        if task.status != "failed" and folder.samples_path(name).is_file() and not _hides_items(folder, name):
            lists[name] = item_browser.of_task(task, functools.partial(folder.sample_lines, name))
    items = item_browser.data(lists, [folder]) if lists else ""
    return render("run.html", results.name, items, results=results, browsable=lists)
