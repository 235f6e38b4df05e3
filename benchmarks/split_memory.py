"""Peak memory of `vlmeval split`, on made-up files of MiniMind's and MiniMind-V's shapes. It deletes what it makes."""

import argparse
import json
import multiprocessing
import random
import tempfile
from pathlib import Path

from common import VLMEVAL, timed

_PICTURE_BYTES = 20_000  # About a JPEG of 256 x 256. Random bytes do not compress either.


def _conversation(number: int, opening: str = "") -> str:
    turns = [("user", f"{opening}第 {number} 个问题是什么？"), ("assistant", "这是一个很长的回答。" * 15)]
    return json.dumps([{"role": role, "content": content} for role, content in turns], ensure_ascii=False)


def jsonl(file: Path, size: int) -> None:
    with file.open("wb") as lines:
        number = 0
        while lines.tell() < size:
            lines.write(f'{{"conversations": {_conversation(number)}}}\n'.encode())
            number += 1


def parquet(file: Path, size: int, group: int | None, picture_bytes: int) -> None:
    """Arrow's defaults, but for the rows in a group. None puts them all in one."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    draw = random.Random(0)
    count = size // picture_bytes
    columns = {
        "conversations": [_conversation(number, "<image>") for number in range(count)],
        "image_bytes": pa.array((draw.randbytes(picture_bytes) for _ in range(count)), pa.large_binary()),
    }
    pq.write_table(pa.table(columns), file, row_group_size=group or count)


KINDS = {
    "jsonl": ("rows.jsonl", jsonl, ()),
    "parquet": ("rows.parquet", parquet, (5000, _PICTURE_BYTES)),
    "one-group": ("rows.parquet", parquet, (None, _PICTURE_BYTES)),
    "large-pictures": ("rows.parquet", parquet, (None, 10 * _PICTURE_BYTES)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="A folder with room for twice the largest size.")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    arguments = parser.parse_args()
    for kind in arguments.kinds:
        name, make, options = KINDS[kind]
        for megabytes in arguments.megabytes:
            with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
                file = Path(folder, name)
                # In another process, since a child's peak starts from its parent's.
                maker = multiprocessing.Process(target=make, args=(file, megabytes * 10**6, *options))
                maker.start()
                maker.join()
                command = [*VLMEVAL, "split", file, "--hold-out", "100", "--out", folder]
                peak = timed(command, arguments.work / "split.log", threads=1).peak_mb
                print(f"{kind}, {file.stat().st_size / 10**6:,.0f} MB: peak {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
