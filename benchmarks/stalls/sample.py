"""Draws a sample of runs for labelling, with no help from the judge, and writes out the runs that a list names.

    python -m benchmarks.stalls.sample pool CLONES > pool.tsv          # every run in the repositories below
    python -m benchmarks.stalls.sample write CLONES pool.tsv FOLDER
    python -m benchmarks.stalls.sample screen FOLDER                   # the stretches to read

CLONES holds a clone of each repository, in a folder named OWNER+NAME.
"""

import csv
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from spinwatch_collector.inputs.files.reading import Reading
from spinwatch_collector.inputs.files.source import Observer
from spinwatch_collector.inputs.files.survey import survey
from spinwatch_queries.run.run import RecordedRun

SESSIONS = "entire/checkpoints/v1"  # a branch in which people publish their coding sessions
REPOSITORIES = {
    "FSM1/cipher-box": SESSIONS,
    "hutusi/amytis": SESSIONS,
    "marcus-sa/brain": SESSIONS,
    "desplega-ai/agent-swarm": SESSIONS,
    "obsessiondb/chkit": SESSIONS,
    "Ri5ha6h/tan-mapper-app": SESSIONS,
    "apurv-sawant15/CS598-SWE-Trajectory-Analysis": "HEAD",
    "RussellRyanH/CSCI-635-LiveSWE-Agent": "HEAD",
    "vitthal-bhandari/benchmarking-code-llms": "HEAD",
    "yichuan-w/mini-swe-agent": "HEAD",
    "lgetter/swe-agent-trajectory-analysis": "HEAD",
    "noahantisseril/CS598JBR-Team-26": "HEAD",
    "RLin8103/cs598-swe-agent-trajectory-analysis-group8": "HEAD",
}
MOST_BYTES = 4 * 2**20
WINDOW, TIMES = 25, 4
_ALARMING = re.compile(r"(?i)^.*(?:error|fail|denied|not found|timed out|cannot).*$", re.MULTILINE)


def git(clones: Path, repository: str, *arguments: str) -> bytes:
    folder = next((clones / repository.replace("/", "+")).glob("**/objects")).parent
    return subprocess.run(["git", "--git-dir", folder, *arguments], capture_output=True, check=True).stdout


def pool(clones: Path) -> None:
    """A session is saved again at each commit, and a task may be tried again, so only the longest of each is listed."""
    print("file\trepository\tcommit\tpath")
    for repository, branch in REPOSITORIES.items():
        commit, longest = git(clones, repository, "rev-parse", branch).decode().strip(), {}
        listed = [
            line.split(None, 4)[3:] for line in git(clones, repository, "ls-tree", "-rl", commit).decode().splitlines()
        ]
        for size, path in sorted((int(size), path) for size, path in listed if size.isdigit()):
            if size < MOST_BYTES and path.endswith(".traj"):
                longest[f"{Path(path).stem}.json"] = path
            elif size < MOST_BYTES and path.endswith(".traj.json") and not path.startswith("tests/"):
                longest[f"{repository.partition('/')[0]}-{Path(path).name}"] = path
            elif size < MOST_BYTES and path.endswith("full.jsonl"):
                text = git(clones, repository, "show", f"{commit}:{path}")
                if session := re.search(rb'"(?:sessionId|sessionID|id)": ?"([\w-]{20,})"', text):
                    longest[f"{session[1].decode()}.jsonl"] = path
        for name, path in longest.items():
            print(name, repository, commit, path, sep="\t")


def write(clones: Path, listing: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for row in csv.DictReader(listing.read_text().splitlines(), delimiter="\t"):
        data = git(clones, row["repository"], "show", f"{row['commit']}:{row['path']}")
        (folder / row["file"]).write_bytes(_as_messages(data) if row["path"].endswith(".traj") else data)


def _as_messages(trajectory: bytes) -> bytes:
    """SWE-agent's history, as a plain list of chat messages."""
    messages = []
    for old in json.loads(trajectory)["history"]:
        new = {"role": old["role"], "content": old["content"], "tool_calls": old.get("tool_calls")}
        messages.append(new | {"tool_call_id": (old.get("tool_call_ids") or [None])[0]})
    return json.dumps([{key: value for key, value in new.items() if value is not None} for new in messages]).encode()


def read(path: Path) -> tuple[RecordedRun, dict[str, str]]:
    """A file's run, and the texts of its messages."""
    rows = [row for source in survey([path], Observer()).sources for row in Reading(source, Observer()).rows()]
    return RecordedRun([row.span for row in rows]), {text.segment: text.text for row in rows for text in row.texts}


def steps_in(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each step's turn, request and result."""
    run, texts = read(path)
    for turn in run.chat_turns:
        yield from ((turn.number, f"{step.subject} {step.input}", step.output) for step in turn.steps)
        if not run.steps and (following := run.next_turn.get(turn)):
            yield turn.number, turn.call.output.rpartition("<function=")[2], texts.get(following.prompt.last, "")


def screen(steps: list[tuple[int, str, str]]) -> list[list[int]]:
    """The steps that share a request, or a line with an alarming word, four times within 25 steps."""
    places = defaultdict(list)
    for at, (_, request, result) in enumerate(steps):
        lines = {re.sub(r"[\d\s]+", " ", line)[:100] for line in _ALARMING.findall(result[:500] + result[-1500:])}
        for key in {re.sub(r'"description":"[^"]*"', "", request), *lines}:
            places[key].append(at)
    crowds = [own[at : at + TIMES] for own in places.values() for at in range(len(own) - TIMES + 1)]
    stretches: list[list[int]] = []
    for crowd in sorted(crowds):
        if crowd[-1] - crowd[0] < WINDOW and len({steps[at][0] for at in crowd}) == TIMES:
            if stretches and crowd[0] <= stretches[-1][-1]:
                crowd = sorted({*stretches.pop(), *crowd})
            stretches.append(crowd)
    return stretches


if __name__ == "__main__":
    command, *paths = sys.argv[1:]
    if command == "screen":
        for file in sorted(Path(paths[0]).iterdir()):
            steps = list(steps_in(file))
            for stretch in screen(steps):
                print(file.name, steps[stretch[0]][0], steps[stretch[-1]][0], sep="\t")
    else:
        {"pool": pool, "write": write}[command](*map(Path, paths))
