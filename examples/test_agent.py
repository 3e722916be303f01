"""An agent's own test suite. It checks the answer, and `spinwatch check` then checks what the answer cost:

    rm -f runs.jsonl
    SPINWATCH_FILE=runs.jsonl pytest examples/test_agent.py
    spinwatch check runs.jsonl --fail-on rejection_spiral --fail-on cache_reread

SPINWATCH_FILE records to that file, so no collector has to run.
"""

from guarded_agent import find_item


def test_the_agent_finds_the_walnut_lamp():
    assert "aisle 27" in (find_item() or "")
