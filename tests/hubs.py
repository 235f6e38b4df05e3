"""A small hub on loopback, for the real hub clients."""

import hashlib
import re
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from serving import server

SHA = "a" * 40


def hub(root, asked, on_request=lambda path: None, sha=lambda: SHA):
    """Serves the repositories in `root`/owner/name. `on_request` may give another response."""

    def respond(path, body, headers):
        if instead := on_request(path):
            return instead
        parts = unquote(urlsplit(path).path).strip("/").split("/")
        api = parts[0] == "api"
        parts = parts[2 if api else parts[0] == "datasets" :]
        folder, verb, rest = root.joinpath(*parts[:2]), "".join(parts[2:3]), "/".join(parts[4:])
        if len(parts) < 2 or not folder.is_dir():
            return 404, {}, {"X-Error-Code": "RepoNotFound"}
        names = [file.relative_to(folder).as_posix() for file in sorted(folder.rglob("*"))]
        entries = [
            {
                "path": name,
                "type": "file" if (folder / name).is_file() else "directory",
                "oid": sha(),
                "size": (folder / name).stat().st_size,
            }
            for name in names
        ]
        if verb == "tree":
            recursive = "recursive=true" in path.lower()
            return 200, [
                e
                for e in entries
                if (e["path"].startswith(rest) if recursive else e["path"].rpartition("/")[0] == rest)
            ]
        if verb == "paths-info":
            return 200, [entry for entry in entries if entry["path"] in parse_qs(body.decode()).get("paths", [])]
        if api:
            return 200, {
                "id": "/".join(parts[:2]),
                "sha": sha(),
                "siblings": [{"rfilename": e["path"]} for e in entries if e["type"] == "file"],
            }
        if not (folder / rest).is_file():
            return 404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha()}
        if (folder / ".gated").exists() and rest != "README.md" and headers.get("Authorization") != "Bearer hf_mine":
            return 401, {}, {"X-Error-Code": "GatedRepo"}  # Its card and its list of files are open to all.
        content = (folder / rest).read_bytes()
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("Range", "")):
            asked.append(range(int(wanted[1]), int(wanted[2]) + 1))
            return 206, content[asked[-1].start : asked[-1].stop]
        asked.append(rest)
        return 200, content, {"X-Repo-Commit": sha(), "ETag": f'"{hashlib.sha1(content).hexdigest()}"'}

    return server(respond)


def publish(folder, files):
    """`files` has the rows for each config, split and file name."""
    configs = {}
    for (config, split, name), rows in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table = pa.Table.from_pylist(rows) if isinstance(rows, list) else rows
        if name.endswith(".arrow"):
            with pa.ipc.new_stream(str(folder / name), table.schema) as writer:
                writer.write_table(table)
        else:
            pq.write_table(table, folder / name)
        entry = {"split": split, "path": name.partition("-")[0] + "*"}
        if entry not in configs.setdefault(config, []):
            configs[config].append(entry)
    listed = [{"config_name": config, "data_files": entries} for config, entries in configs.items()]
    (folder / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': listed})}---\n", encoding="utf-8")
