"""Prints the resident megabytes of a process after every fifth of 100,000 recorded calls."""

import json
import os
from pathlib import Path

import httpx2

import spinwatch.auto

CALLS = 100_000
WINDOW = 20


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main():
    def serve(request):
        choice = {"message": asked, "finish_reason": "tool_calls"}
        return httpx2.Response(200, content=iter([json.dumps({"choices": [choice]}).encode()]))

    client = httpx2.Client(transport=httpx2.MockTransport(serve))
    # Half the calls belong to one endless conversation, the rest to short ones that never say they have ended.
    endless, short, sizes = [{"role": "user", "content": "Keep going."}], [], []
    for call in range(1, CALLS + 1):
        if call % 10 == 1:
            short = [{"role": "user", "content": f"Task {call}"}]
        messages = short if call % 2 else endless
        request = {"id": f"call_{call}", "function": {"name": "read", "arguments": "{}"}}
        asked = {"role": "assistant", "tool_calls": [request]}
        client.post("http://127.0.0.1/v1/chat/completions", json={"model": "m", "messages": messages})
        messages += [asked, {"role": "tool", "tool_call_id": request["id"], "content": f"Page {call}"}]
        del messages[1:-WINDOW]
        if call % (CALLS // 5) == 0:
            spinwatch.flush()
            sizes.append(resident_megabytes())
    print(json.dumps(sizes))


if __name__ == "__main__":
    main()
