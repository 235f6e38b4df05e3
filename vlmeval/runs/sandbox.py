"""Run generated programs inside bubblewrap. docs/internals/benchmarks.md has the limits of that protection."""

import contextlib
import functools
import os
import secrets
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vlmeval.errors import VlmevalError
from vlmeval.languages import thread_pool, tr
from vlmeval.records import Request, Response

SECONDS = 10
MEMORY = 1 << 30
_OUTPUT = 1 << 20
_NOBODY = 65534
_SYSTEM_FOLDERS = ("/usr/bin", "/usr/lib", "/usr/lib64", "/lib", "/lib64")
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_REMEDY = (
    "AppArmor restricts user namespaces here, as on Ubuntu 24.04. To allow them to bwrap, have an administrator write "
    "`profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` under the line `abi <abi/4.0>,` in "
    "/etc/apparmor.d/bwrap, and run `systemctl reload apparmor`"
)

# Runs inside. The pass mark arrives on standard input and leaves by another descriptor only after the program's last
# line, so neither an early exit nor anything printed can pass for it.
_HARNESS = f"""
import os, resource, sys
mark, source = sys.stdin.buffer.readline().strip(), sys.stdin.buffer.read()
limits = dict(AS={MEMORY}, FSIZE={_OUTPUT}, CPU={SECONDS}, NPROC=16, NOFILE=64, CORE=0)
for limit, most in limits.items():
    try:
        resource.setrlimit(getattr(resource, "RLIMIT_" + limit), (most, most))
    except (ValueError, OSError):
        pass
verdict, write, leave = os.dup(1), os.write, os._exit
os.dup2(2, 1)
try:
    exec(compile(source, "program.py", "exec"), {{"__name__": "program"}})
except BaseException as error:
    write(verdict, (type(error).__name__ + ": " + str(error))[:200].encode(errors="replace"))
else:
    write(verdict, mark)
leave(0)
"""


class Sandbox:
    """Answers requests as a backend does: the prompt is a program, and the reply says whether it passed."""

    def __init__(self, unsafe: bool = False) -> None:
        if os.name != "posix":
            raise VlmevalError("Generated code can only be run on Linux or macOS. On Windows, use WSL.")
        trouble = sandbox_trouble()
        if trouble and not unsafe:
            raise VlmevalError(
                "There is no sandbox for the model's code: {trouble}. To run it without one, at a risk to your files, "
                "pass --unsafe-no-sandbox.",
                trouble=trouble,
            )
        self._confined = not trouble

    def execution(self) -> dict[str, Any]:
        return {"sandbox": "bubblewrap" if self._confined else "none"}

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]:
        pool = thread_pool(min(os.cpu_count() or 1, 8))
        try:
            outcomes = pool.map(lambda request: run_program(request.messages[0].text, self._confined), requests)
            for request, outcome in zip(requests, outcomes, strict=True):
                yield request, Response(text=outcome)
        finally:
            pool.shutdown(cancel_futures=True)


@functools.cache
def sandbox_trouble() -> str:
    """Why programs cannot be confined here, or an empty string."""
    if not shutil.which("bwrap"):
        return tr("bwrap is not installed. On Linux, install the package bubblewrap")
    if run_program("pass", confined=True) == "passed":
        return ""
    tried = subprocess.run([*_bubblewrap(), *_python("pass")], capture_output=True, env={}, check=False)
    said = " ".join(tried.stderr.decode(errors="replace").split()).rstrip(".")
    trouble = tr("bwrap cannot start a program here ({reason})", reason=said or tr("it gives no reason"))
    if _APPARMOR_SWITCH.is_file() and _APPARMOR_SWITCH.read_bytes().strip() == b"1":
        return tr("{trouble}. {remedy!t}", trouble=trouble, remedy=_APPARMOR_REMEDY)
    return trouble


def _python(source: str) -> list[str]:
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", source]


def run_program(source: str, confined: bool, seconds: float = SECONDS) -> str:
    """`passed`, or why not."""
    mark = secrets.token_hex(16).encode()
    command = _python(_HARNESS)
    if confined:
        command = _bubblewrap() + command
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as verdict,
    ):
        given.write(mark + b"\n" + source.encode(errors="replace"))
        given.seek(0)
        process = subprocess.Popen(
            command, stdin=given, stdout=verdict, stderr=subprocess.DEVNULL, cwd=folder, env={}, start_new_session=True
        )
        started = time.monotonic()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
        finally:
            # The whole group, even after a clean exit: the program may have left children running.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        verdict.seek(0)
        said = verdict.read(1000)
    if said == mark:
        return "passed"
    if time.monotonic() - started >= seconds * 0.99:
        return "failed: timed out"
    reason = said.decode(errors="replace") or "it ended before its tests did"
    return f"failed: {reason}"


def _bubblewrap() -> list[str]:
    """It sees the system's programs and Python's own files, read-only, and a small /tmp of its own."""
    shown = _shown_paths()
    command = [str(shutil.which("bwrap")), "--die-with-parent", "--new-session", "--dev", "/dev"]
    command += [f"--unshare-{space}" for space in ("net", "pid", "ipc", "uts", "cgroup-try")]
    # The folders on the way to each path, outermost first and without the root. They are made empty.
    parents = [parent for path in shown for parent in reversed(path.parents[:-1])]
    for folder in dict.fromkeys(parents):
        command += ["--dir", str(folder)]
    for path in shown:
        command += ["--ro-bind-try", str(path), str(path)]
    if _can_limit_tmp(command[0]):
        command += ["--size", str(16 * _OUTPUT)]
    command += ["--perms", "1777", "--tmpfs", "/tmp", "--chdir", "/tmp"]
    command += ["--remount-ro", "/dev", "--remount-ro", "/"]
    if os.geteuid() != 0:
        return [*command, "--unshare-user"]
    # The process limit does not bind root, so become nobody.
    command += ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    command += ["/usr/bin/setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups", "--no-new-privs"]
    return command


@functools.cache
def _can_limit_tmp(bwrap: str) -> bool:
    """`--size` came in bubblewrap 0.7, and Ubuntu 22.04 has 0.6. One that is installed setuid refuses it."""
    if os.stat(bwrap).st_mode & stat.S_ISUID:
        return False
    return b"--size" in subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout


def _shown_paths() -> list[Path]:
    paths = [Path(folder) for folder in _SYSTEM_FOLDERS]
    paths.append(Path(os.path.realpath(sys.executable)))
    paths.append(Path(os.__file__).parent)  # The standard library.
    paths.extend(Path(sys.base_prefix).glob("lib/*.so*"))
    return list(dict.fromkeys(paths))
