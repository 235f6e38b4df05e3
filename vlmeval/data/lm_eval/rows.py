"""A YAML task's rows, and how each becomes a sample."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmeval.data.arrow import Row
from vlmeval.data.columns import CellError
from vlmeval.data.conversion import quiet_datasets
from vlmeval.data.lm_eval.config import Config, Function, as_list, only_keys, render
from vlmeval.data.picture_cells import is_base64, picture_in
from vlmeval.data.pictures import encode
from vlmeval.data.places import Place
from vlmeval.data.sources import LOCAL
from vlmeval.errors import VlmevalError, first_line
from vlmeval.languages import enumerated
from vlmeval.options import FileOptions
from vlmeval.records import Picture, Sample
from vlmeval.task import Source

_FILE_FORMATS = ("json", "csv", "parquet", "text")


def source_of(config: Config, split: str, folder: Path) -> tuple[Source, ...]:
    """The hub split, or nothing where the task names its own files."""
    path = config["dataset_path"]
    kwargs = config.get("dataset_kwargs") or {}
    if path in _FILE_FORMATS:
        only_keys(kwargs, ("data_files",), "dataset_kwargs.")
        return ()
    only_keys(kwargs, (), "dataset_kwargs.")
    repo = path
    for place in (Path(), folder):
        if (place / path).is_dir():
            repo = f"{LOCAL}{place / path}"
            break
    specs = as_list(config.get("doc_to_image"))
    pictures = tuple(spec for spec in specs if isinstance(spec, str) and "{" not in spec)  # Columns, not templates.
    return (Source(repo, config.get("dataset_name") or "default", split, pictures=pictures),)


@quiet_datasets()
def file_rows(config: Config, split: str, folder: Path) -> list[Row]:
    """Through `datasets`, so that cells have the types that the templates were written for."""
    import datasets

    files = (config.get("dataset_kwargs") or {}).get("data_files")
    by_split = files if isinstance(files, dict) else {"train": files}
    if not by_split.get(split):
        raise VlmevalError(
            "dataset_kwargs.data_files has no split {split}. A bare file is the split train.", split=split
        )
    paths = [str(name if Path(name).exists() else folder / name) for name in as_list(by_split[split])]
    try:
        rows: list[Row] = datasets.load_dataset(config["dataset_path"], data_files=paths, split="train").to_list()
    except Exception as error:
        cause = first_line(error.__cause__ or error)
        raise VlmevalError("{path} cannot be read: {error!t}.", path=enumerated(paths), error=cause) from error
    return rows


def samples(config: Config, rows: list[Row], folder: Path, options: FileOptions) -> Iterator[Sample]:
    functions = {
        key: spec.load(options.trust_remote_code) for key, spec in config.items() if isinstance(spec, Function)
    }
    config = config | functions
    if config.get("process_docs"):
        rows = _processed(config["process_docs"], rows)
    for index, row in enumerate(rows):
        try:
            yield _sample(config, str(index), row, folder)
        except Exception as error:  # A template or a function may raise anything.
            raise VlmevalError(
                "Row {index} gives no item: {error}. It has {columns}.",
                index=index,
                error=first_line(error),
                columns=enumerated(row),
            ) from error


@quiet_datasets()
def _processed(function: Any, rows: list[Row]) -> list[Row]:
    """Pictures wait outside the `Dataset`, which holds their numbers."""
    import datasets

    held: list[Picture] = []

    def set_aside(cell: Any) -> Any:
        if isinstance(cell, Picture):
            held.append(cell)
            return {"held": len(held) - 1}
        return cell

    def take_back(cell: Any) -> Any:
        if isinstance(cell, dict) and cell.keys() == {"held"}:
            return held[cell["held"]]
        return cell

    numbered = [{name: set_aside(cell) for name, cell in row.items()} for row in rows]
    processed = function(datasets.Dataset.from_list(numbered))
    return [{name: take_back(cell) for name, cell in row.items()} for row in processed]


def _field(spec: Any, row: Row) -> Any:
    """A column's name, a template, a function or a constant."""
    if isinstance(spec, str):
        return row[spec] if spec in row else render(spec, row)
    return spec(row) if callable(spec) else spec


def _is_template(spec: Any, row: Row) -> bool:
    return isinstance(spec, str) and spec not in row


def _literal(spec: Any, row: Row) -> Any:
    """As `_field`, but a template that renders as `['a', 'b']` gives that list."""
    value = _field(spec, row)
    if _is_template(spec, row) and value.startswith("[") and value.endswith("]"):
        return ast.literal_eval(value)
    return value


def _sample(config: Config, name: str, row: Row, folder: Path) -> Sample:
    kind = config.get("output_type", "generate_until")
    target = _literal(config.get("doc_to_target"), row)
    if kind == "loglikelihood_rolling":
        return Sample(name, target, extra=_units(config, row))
    sample = _question(config, name, row, folder)
    if kind == "loglikelihood":
        return replace(sample, choices=(target,), gold=0)

    choices = _choices(config, row)
    if kind == "multiple_choice" and isinstance(target, list):
        if len(target) != 1:
            raise CellError(
                "the target {target!r} must name one choice; several right ones are not supported", target=target
            )
        [target] = target
    # A number is a choice's index. So are digits from a template, which can only give text; a column's are an answer.
    rendered_digits = _is_template(config.get("doc_to_target"), row) and str(target).isdigit()
    is_index = bool(choices) and (isinstance(target, int) or rendered_digits)
    if kind == "generate_until":
        if is_index:
            return replace(sample, references=(choices[int(target)],))
        return replace(sample, references=tuple(map(str, as_list(target))))
    if is_index:
        return replace(sample, choices=choices, gold=int(target))
    if target not in choices:
        raise CellError("the target {target!r} is not one of its choices", target=target)
    return replace(sample, choices=choices, gold=choices.index(target))


def _question(config: Config, name: str, row: Row, folder: Path) -> Sample:
    """The sample without its choices and answer."""
    prompt = _field(config.get("doc_to_text"), row)
    if not isinstance(prompt, str):
        raise CellError("doc_to_text must give text; choosing among contexts is not supported")
    cells = []
    for spec in as_list(config.get("doc_to_image")):
        cells += as_list(_literal(spec, row))
    extra = {}
    if config.get("process_results"):  # It is given the row, which is stored as JSON.
        extra["row"] = {column: cell for column, cell in row.items() if not isinstance(cell, bytes)}
    return Sample(
        name,
        prompt,
        pictures=tuple(_picture(cell, folder, name) for cell in cells),
        instruction=_field(config.get("description") or "", row),
        lead_in=_field(config.get("gen_prefix") or "", row),
        extra=extra,
    )


def _choices(config: Config, row: Row) -> tuple[str, ...]:
    listed = _literal(config.get("doc_to_choice"), row)
    if isinstance(listed, dict):
        listed = listed.values()
    return tuple(map(str, listed or ()))


def _units(config: Config, row: Row) -> dict[str, int]:
    """For perplexity, `process_results` says how many words and bytes a document counts as."""
    if not config.get("process_results"):
        return {}
    stand_in = -1.0  # For the log-likelihood, which is not known yet. Each metric comes back as it and a count.
    given = config["process_results"](row, (stand_in,))
    if any(pair[0] != stand_in for pair in given.values()):
        raise CellError("process_results may change a document's words and bytes, but not its log-likelihood")
    names = {"word_perplexity": "words", "byte_perplexity": "bytes", "bits_per_byte": "bytes"}
    return {names[metric]: pair[1] for metric, pair in given.items()}


def _picture(cell: Any, folder: Path, name: str) -> Picture:
    if isinstance(cell, Picture):
        return cell
    place = Place("row {at}", "", name)
    if hasattr(cell, "save"):
        return Picture(place, lambda: encode(cell))
    # A path is tried from the working directory, and then from beside the YAML file.
    here = isinstance(cell, str) and not is_base64(cell) and Path(cell).is_file()
    return picture_in(Path() if here else folder, cell, place)
