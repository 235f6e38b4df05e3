"""The whole command's CPU time beside lm-eval's, on three whole tasks and a model of almost no size.

That leaves mostly the host's work, which a GPU would wait for. Idle threads spin, so each side gets one.
"""

import argparse
import os
import shutil
from pathlib import Path

from against_lm_eval import largest_difference, prepare_peer

from common import VLMEVAL, Figures, compile_checkout, in_turns, timed

HERE = Path(__file__).resolve().parents[1]
TASKS = ("arc_easy", "piqa", "openbookqa")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="The Python of an environment with lm-eval[hf].")
    parser.add_argument("--tiny-model", type=Path, required=True, help="A transformers folder with a chat template.")
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="A new folder.")
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    work, data = given.work.resolve(), given.data_root.resolve()
    os.environ["PYTHONPATH"] = str(HERE)
    compile_checkout(HERE)
    prepare_peer(given.peer, TASKS, data, work)

    def cpu_time(command: list, out: Path) -> Figures:
        shutil.rmtree(out, ignore_errors=True)
        return {"CPU seconds": timed([*command, out], out.with_suffix(".log"), threads=1).cpu_seconds}

    ours = [*VLMEVAL, "run", given.tiny_model, *TASKS, "--data-root", data, "--chat", "--device", "cpu", "--out"]
    theirs = [given.peer, "-m", "lm_eval", "--model", "hf", "--device", "cpu", "--batch_size", 16]
    theirs += ["--model_args", f"pretrained={given.tiny_model},dtype=float32", "--apply_chat_template"]
    theirs += ["--tasks", ",".join(TASKS), "--include_path", work / "yaml", "--log_samples", "--output_path"]
    sides = {
        "vlmeval": lambda: cpu_time(ours, work / "ours"),
        "lm-eval at batch 16": lambda: cpu_time(theirs, work / "theirs"),
    }
    in_turns("three tasks", sides, given.rounds)
    documents, gap = largest_difference(work / "theirs", work / "ours")
    print(f"{documents} documents agree within {gap:.1e}")
    assert gap < 1e-3


if __name__ == "__main__":
    main()
