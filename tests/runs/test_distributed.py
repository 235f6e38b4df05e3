"""Real torchrun jobs on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlmeval.records import Message, Request
from vlmeval.runs import sharding

import making
from harness import assert_same_run, generate, picture, text_and_vision_run
from serving import free_port

# The real command, whose second process is killed when its second round begins.
DYING = """
import os, signal
from vlmeval import cli
from vlmeval.runs import distributed
original, calls = distributed._answer_in_order, []
def dying(*arguments):
    calls.append(1)
    if os.environ["RANK"] == "1" and len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments)
distributed._answer_in_order = dying
cli.main()
"""


@pytest.fixture
def work(vlm, tmp_path, cli):
    arguments = text_and_vision_run(vlm, tmp_path)
    cli(*arguments, "--out", "single")
    return arguments


def torchrun(port, *arguments, nodes=1, node=0):
    command = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--master-port", str(port)]
    command += ["--nnodes", str(nodes), "--node-rank", str(node), "--nproc-per-node", str(2 // nodes), *arguments]
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "OMP_NUM_THREADS": "1",
    }
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)


def finish(*jobs):
    try:
        return [job.communicate(timeout=300)[0] for job in jobs]
    finally:
        for job in jobs:
            job.terminate()


def test_two_processes_equal_one(work):
    job = torchrun(free_port(), "-m", "vlmeval", *work, "--out", "run")
    [said] = finish(job)
    assert job.returncode == 0 and said.count("Report:") == 1, said
    assert making.read_json("run/results.json")["tasks"]["choices"]["execution"]["workers"] == 2
    assert_same_run("run", "single")


def test_two_nodes_need_no_common_folder_or_data(work):
    port, elsewhere = free_port(), [argument.replace(".jsonl", "-not-here.jsonl") for argument in work]
    jobs = [
        torchrun(port, "-m", "vlmeval", *(work, elsewhere)[node], "--out", f"node{node}", nodes=2, node=node)
        for node in (0, 1)
    ]
    said = finish(*jobs)
    assert [job.returncode for job in jobs] == [0, 0] and not Path("node1").exists(), said
    assert_same_run("node0", "single")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the names of threads from /proc")
def test_no_thread_of_the_group_outlives_it():
    """One that does may abort its process on the way out."""
    program = """
import time
from pathlib import Path
from vlmeval.runs import distributed
distributed._size, distributed._dismiss = lambda: 2, lambda: None
def threads():
    return sum("gloo" in name.read_text() for name in Path("/proc/self/task").glob("*/comm"))
with distributed.process_group("cpu"):
    import torch.distributed.nn
    torch.distributed.barrier()  # A thread takes its name only once it runs.
    assert threads()
time.sleep(0.5)  # Nor does /proc forget one at once.
assert not threads()
"""
    alone = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "RANK": "0", "WORLD_SIZE": "1"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | alone | {"GLOO_SOCKET_IFNAME": "lo"}, check=True)


def test_a_killed_worker_ends_the_job_and_it_resumes_with_one(work, cli, model_calls):
    Path("dying.py").write_text(DYING, encoding="utf-8")
    port = free_port()
    jobs = [torchrun(port, "dying.py", *work, "--out", "run", nodes=2, node=node) for node in (0, 1)]
    said = finish(*jobs)
    assert jobs[0].returncode != 0 and "A worker was lost" in said[0], said
    model_calls.clear()
    assert cli(*work, "--out", "run").status == 0 and 7 < len(model_calls) < 14
    assert_same_run("run", "single")


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 400)), max_size=40, unique=True), st.integers(1, 6))
def test_shards_hold_each_request_once_in_whole_balanced_groups(kinds, workers):
    def request(group, length):
        if group < 5:
            return generate("x" * length, pictures=(picture(making.COLOURS[group]),))
        example = (Message("user", str(group)), Message("assistant", "A"))
        return Request("loglikelihood", (*example, Message("user", "x" * length)), continuations=("A",))

    requests = {request(*kind).key: kind[0] for kind in kinds}
    shards = sharding.shard([request(*kind) for kind in kinds], workers)
    assert sorted(one.key for shard in shards for one, _ in shard) == sorted(requests)
    groups = [{requests[one.key] for one, _ in shard} for shard in shards]
    assert sum(map(len, groups)) == len(set(requests.values()))
    largest = max(
        (sum(cost for one, cost in shard if requests[one.key] == group) for shard in shards for group in range(9)),
        default=0,
    )
    assert max(map(sharding.cost, shards)) - min(map(sharding.cost, shards)) <= largest
