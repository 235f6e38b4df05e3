"""Time lmms-eval and vlmeval on POPE with SmolVLM at its default tiling, and check that their replies agree."""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from common import CORES, SMOL_VLM, in_turns, ours, read_jsonl, timed

REPO = "lmms-lab-encoder/POPE"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="The Python of an environment with lmms-eval.")
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="A new folder.")
    parser.add_argument("--pictures", type=int, default=1)
    parser.add_argument("--questions", type=int, default=18, help="For each picture.")
    given = parser.parse_args()
    work, table = given.work.resolve(), pq.read_table(given.data_root / REPO / "default/test.parquet")
    rows = table.to_pylist()
    pictures = list(dict.fromkeys(row["image_source"] for row in rows))[: given.pictures]
    rows = [row for name in pictures for row in [r for r in rows if r["image_source"] == name][: given.questions]]
    (work / REPO / "default").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(rows, table.schema), work / REPO / "default/test.parquet")

    where = "import importlib.util as u; print(u.find_spec('lmms_eval').submodule_search_locations[0])"
    shutil.copytree(
        Path(subprocess.check_output([given.peer, "-c", where], text=True).strip(), "tasks/pope"), work / "yaml"
    )
    text = (work / "yaml/pope.yaml").read_text(encoding="utf-8").replace("token: True", "token: False")
    text = re.sub(
        r"(?m)^task: .*", "task: pope_copy", re.sub(r"(?m)^dataset_path: .*", f"dataset_path: {work / REPO}", text)
    )
    for file in (work / "yaml").glob("*.yaml"):
        file.unlink()
    (work / "yaml/pope_copy.yaml").write_text(text, encoding="utf-8")

    # Its generic `huggingface` backend crashes on this model.
    command = [
        given.peer,
        "-m",
        "lmms_eval",
        "--model",
        "lfm2_5_vl",
        "--model_args",
        f"pretrained={SMOL_VLM},device=cpu,dtype=float32",
    ]
    command += [
        "--tasks",
        "pope_copy",
        "--include_path",
        work / "yaml",
        "--batch_size",
        1,
        "--log_samples",
        "--output_path",
        work / "theirs",
    ]
    sides = {
        "vlmeval": lambda: {"seconds": ours(SMOL_VLM, "pope", "--data-root", work, out=work / "ours").seconds},
        "lmms-eval": lambda: {"seconds": timed(command, work / "theirs.log").seconds},
    }
    in_turns(f"{len(rows)} questions on {len(pictures)} pictures, {CORES} cores", sides)
    lines = sorted(read_jsonl(next((work / "theirs").rglob("*samples*.jsonl"))), key=lambda line: line["doc_id"])
    theirs = ["".join(line["filtered_resps"]).strip() for line in lines]
    same = sum(
        a == line["response"].strip()
        for a, line in zip(theirs, read_jsonl(work / "ours/samples/pope.jsonl"), strict=True)
    )
    print(f"{same} replies agree")
    assert same == len(rows)


if __name__ == "__main__":
    main()
