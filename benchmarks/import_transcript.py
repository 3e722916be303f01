"""Time and peak memory of `spinwatch import` on one large, made-up Claude Code transcript.

python benchmarks/import_transcript.py [MEGABYTES]
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

START = datetime(2026, 3, 2, tzinfo=UTC)
CALLS_PER_CONTEXT = 80


def turn(number: int, output: str) -> list[dict[str, object]]:
    """A model call that reads a file. As in real transcripts, the result is written twice."""
    usage = {
        "input_tokens": 3,
        "cache_read_input_tokens": 20_000 + number % CALLS_PER_CONTEXT * 2000,
        "cache_creation_input_tokens": 2000,
        "output_tokens": 90,
    }
    request = {"type": "tool_use", "id": f"toolu_{number}", "name": "Read", "input": {"file_path": f"src/{number}.py"}}
    reply = {"id": f"msg_{number}", "model": "claude-sonnet-4-5", "stop_reason": "tool_use", "usage": usage}
    result = {"type": "tool_result", "tool_use_id": f"toolu_{number}", "content": output}
    lines: list[dict[str, object]] = [
        {"type": "assistant", "message": reply | {"content": [{"type": "text", "text": output[:200]}]}},
        {"type": "assistant", "message": reply | {"content": [request]}},
        {"type": "user", "message": {"content": [result]}, "toolUseResult": {"content": output}},
    ]
    times = (START + timedelta(seconds=3 * number + step) for step in count())
    return [line | {"sessionId": "large", "timestamp": next(times).isoformat()} for line in lines]


def write_transcript(path: Path, size: int) -> None:
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(20_000)]
    with path.open("w") as file:
        for number in count():
            output = " ".join(chance.choices(words, k=chance.randint(100, 2700)))
            file.writelines(json.dumps(line) + "\n" for line in turn(number, output))
            if file.tell() >= size:
                return


def main() -> None:
    megabytes = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    with tempfile.TemporaryDirectory() as folder:
        transcript = Path(folder, "large.jsonl")
        write_transcript(transcript, megabytes * 10**6)
        started = time.monotonic()
        command = [sys.executable, "-m", "spinwatch_collector", "import", transcript.name, "--data", "data"]
        subprocess.run(command, cwd=folder, check=True)
        seconds, usage = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{megabytes:,} MB in {seconds:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of CPU), "
        f"peak memory {usage.ru_maxrss / 1024:,.0f} MiB with the embedded store and the analysis"
    )


if __name__ == "__main__":
    main()
