"""A YAML task's rows, and how each becomes a sample."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmeval.data import columns, hub
from vlmeval.data.arrow import Row
from vlmeval.data.lm_eval.config import Config, Function, as_list, only_keys, render
from vlmeval.data.pictures import encode
from vlmeval.data.sources import LOCAL
from vlmeval.errors import VlmevalError, first_line
from vlmeval.options import FileOptions
from vlmeval.records import Picture, Sample
from vlmeval.task import Source

_FILE_FORMATS = ("json", "csv", "parquet", "text")


def source_of(config: Config, split: str, folder: Path) -> tuple[Source, ...]:
    """The hub split, or nothing where the task names its own files."""
    path = config["dataset_path"]
    only_keys(config.get("dataset_kwargs") or {}, ("data_files",) * (path in _FILE_FORMATS), "dataset_kwargs.")
    if path in _FILE_FORMATS:
        return ()
    local = next((place / path for place in (Path(), folder) if (place / path).is_dir()), None)
    pictures = tuple(name for name in as_list(config.get("doc_to_image")) if isinstance(name, str) and "{" not in name)
    return (
        Source(f"{LOCAL}{local}" if local else path, config.get("dataset_name") or "default", split, pictures=pictures),
    )


@hub.quiet_datasets()
def file_rows(config: Config, split: str, folder: Path) -> list[Row]:
    """Through `datasets`, so that cells have the types that the templates were written for."""
    import datasets

    files = (config.get("dataset_kwargs") or {}).get("data_files")
    by_split = files if isinstance(files, dict) else {"train": files}
    if not by_split.get(split):
        raise VlmevalError(f"dataset_kwargs.data_files has no split {split}. A bare file is the split train.")
    paths = [str(name if Path(name).exists() else folder / name) for name in as_list(by_split[split])]
    try:
        rows: list[Row] = datasets.load_dataset(config["dataset_path"], data_files=paths, split="train").to_list()
    except Exception as error:
        raise VlmevalError(f"{', '.join(paths)} cannot be read: {first_line(error.__cause__ or error)}.") from error
    return rows


def samples(config: Config, rows: list[Row], folder: Path, options: FileOptions) -> Iterator[Sample]:
    config = {k: v.load(options.trust_remote_code) if isinstance(v, Function) else v for k, v in config.items()}
    if config.get("process_docs"):
        rows = _processed(config["process_docs"], rows)
    for index, row in enumerate(rows):
        try:
            yield _sample(config, str(index), row, folder)
        except Exception as error:  # A template or a function may raise anything.
            raise VlmevalError(f"Row {index} cannot be posed: {first_line(error)}. It has {', '.join(row)}.") from error


@hub.quiet_datasets()
def _processed(function: Any, rows: list[Row]) -> list[Row]:
    """Pictures wait outside the `Dataset`, which holds their numbers."""
    import datasets

    held: list[Picture] = []

    def set_aside(cell: Any) -> Any:
        if isinstance(cell, Picture):
            held.append(cell)
            return {"held": len(held) - 1}
        return cell

    dataset = datasets.Dataset.from_list([{k: set_aside(v) for k, v in row.items()} for row in rows])
    return [
        {k: held[v["held"]] if isinstance(v, dict) and v.keys() == {"held"} else v for k, v in row.items()}
        for row in function(dataset)
    ]


def _field(spec: Any, row: Row) -> Any:
    """A column's name, a template, a function or a constant."""
    if isinstance(spec, str):
        return row[spec] if spec in row else render(spec, row)
    return spec(row) if callable(spec) else spec


def _literal(spec: Any, row: Row) -> Any:
    value = _field(spec, row)
    rendered_list = isinstance(spec, str) and spec not in row and value.startswith("[") and value.endswith("]")
    return ast.literal_eval(value) if rendered_list else value


def _sample(config: Config, name: str, row: Row, folder: Path) -> Sample:
    kind, target = config.get("output_type", "generate_until"), _literal(config.get("doc_to_target"), row)
    if kind == "loglikelihood_rolling":
        return Sample(name, target, extra=_units(config, row))
    prompt = _field(config.get("doc_to_text"), row)
    if not isinstance(prompt, str):
        raise ValueError("doc_to_text must give text; choosing among contexts is not supported")
    cells = [cell for spec in as_list(config.get("doc_to_image")) for cell in as_list(_literal(spec, row))]
    sample = Sample(
        name,
        prompt,
        pictures=tuple(_picture(cell, folder, name) for cell in cells),
        instruction=_field(config.get("description") or "", row),
        lead_in=_field(config.get("gen_prefix") or "", row),
        extra={"row": {k: v for k, v in row.items() if not isinstance(v, bytes)}}
        if config.get("process_results")
        else {},
    )
    if kind == "loglikelihood":
        return replace(sample, choices=(target,), gold=0)
    listed = _literal(config.get("doc_to_choice"), row)
    choices = tuple(map(str, listed.values() if isinstance(listed, dict) else listed or ()))
    rendered = isinstance(config.get("doc_to_target"), str) and config["doc_to_target"] not in row
    index = int(target) if choices and (isinstance(target, int) or (rendered and str(target).isdigit())) else None
    if kind == "generate_until":
        return replace(sample, references=(choices[index],) if index is not None else tuple(map(str, as_list(target))))
    if index is None and target not in choices:
        raise ValueError(f"the target {target!r} is not one of its choices")
    return replace(sample, choices=choices, gold=choices.index(target) if index is None else index)


def _units(config: Config, row: Row) -> dict[str, int]:
    """For perplexity, `process_results` says how many words and bytes a document counts as."""
    if not config.get("process_results"):
        return {}
    given = config["process_results"](row, (-1.0,))
    if any(pair[0] != -1.0 for pair in given.values()):
        raise ValueError("process_results may change a document's words and bytes, but not its log-likelihood")
    names = {"word_perplexity": "words", "byte_perplexity": "bytes", "bits_per_byte": "bytes"}
    return {names[metric]: pair[1] for metric, pair in given.items()}


def _picture(cell: Any, folder: Path, name: str) -> Picture:
    if isinstance(cell, Picture):
        return cell
    if hasattr(cell, "save"):
        return Picture(f"row {name}", lambda: encode(cell))
    here = isinstance(cell, str) and not columns.is_base64(cell) and Path(cell).is_file()
    return columns.picture(cell, Path() if here else folder, f"row {name}", required=True)
