"""Copies one run's logs into the repository, without the agents' system prompts and the tables that Spine does not read.

A store becomes SQL text. `truth.json` has the calls that the model served, and what Spine had counted by watching.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

LOGS = [
    ".cline/data/sessions/*/*.json",
    ".copilot/session-state/*/events.jsonl",
    ".gemini/tmp/*/.project_root",
    ".gemini/tmp/*/chats/**/*.jsonl",
    ".openclaw/agents/*/sessions/*.jsonl*",
    ".pi/agent/sessions/*/*.jsonl",
    ".qwen/projects/**/*.jsonl",
]
STORES = {
    ".hermes/state.db": ["sessions", "state_meta", "session_model_usage", "messages"],
    ".local/share/opencode/opencode.db": ["session", "message", "part"],
    ".openclaw/agents/main/agent/openclaw-agent.sqlite": [
        "session_windows",
        "transcript_rewrite_watermarks",
        "transcript_events",
        "session_transcript_archives",
    ],
}
PROMPTS = {"sections", "system_prompt", "toolsAdded", "transformedContent"}
MAX_TEXT = 160


def trimmed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: trimmed(inner) for key, inner in value.items() if key not in PROMPTS}
    if isinstance(value, list):
        return [trimmed(inner) for inner in value]
    if isinstance(value, str) and len(value) > MAX_TEXT and " " in value:
        return value[:24] + "…"
    return value


def compact(text: str) -> str:
    return json.dumps(trimmed(json.loads(text)), separators=(",", ":"), ensure_ascii=False)


def copy_log(log: Path) -> str:
    text = log.read_text()
    if log.suffix == ".json":
        return json.dumps(trimmed(json.loads(text)), indent=2, ensure_ascii=False) + "\n"
    if ".jsonl" in log.name:
        return "".join(compact(line) + "\n" for line in text.splitlines())
    return text


def literal(value: Any) -> str:
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        text: str = compact(value) if value.startswith(('{"', '[{"')) else trimmed(value)
        return "'" + text.replace("'", "''").replace("\n", "' || char(10) || '") + "'"
    return "NULL" if value is None else repr(value)


def dump(store: Path, tables: list[str]) -> str:
    """One statement a line, with the columns' names and none of their constraints."""
    with tempfile.TemporaryDirectory() as folder:
        for file in store.parent.glob(store.name + "*"):
            shutil.copy(file, folder)
        database = sqlite3.connect(Path(folder) / store.name)
        creates, inserts = [], []
        for table in tables:
            rows = database.execute(f"SELECT * FROM {table}")
            creates.append(f"CREATE TABLE {table} ({', '.join(column[0] for column in rows.description)});\n")
            inserts += [f"INSERT INTO {table} VALUES ({', '.join(map(literal, row))});\n" for row in rows]
        return "".join(creates + inserts)


def main(scratch: Path, recording: Path) -> None:
    home = scratch / "ada"
    logs = [log for pattern in LOGS for log in home.glob(pattern) if ".trajectory" not in log.name]
    files = {str(log.relative_to(home)): copy_log(log) for log in logs}
    files |= {f"{name}.sql": dump(home / name, tables) for name, tables in STORES.items() if (home / name).exists()}
    shutil.rmtree(recording, ignore_errors=True)
    for name, text in files.items():
        (recording / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (recording / "home" / name).write_text(text)
    truth = {
        "served": Counter((scratch / "model/served").read_text().split()),
        "watched": json.loads((scratch / "watched.json").read_text())["total"]["usage"],
    }
    (recording / "truth.json").write_text(json.dumps(truth, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
