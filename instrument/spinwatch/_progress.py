"""What counts as news in a tool step. The brake and the detector both judge by this."""

from spinwatch._segments import digest


def fingerprint(arguments: str, result: str | None, *, failed: bool = False) -> str:
    """Reduce a step to hashes. `result` is None when it was not recorded; the fingerprint is then empty."""
    return "" if result is None else digest(f"{failed}{result}".encode(errors="replace"))


class Novelty:
    """Remembers the steps of one run."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str]] = set()

    def is_new(self, tool: str, fingerprint: str, state: str = "") -> bool:
        known = bool(fingerprint) and (fingerprint, state) in self._seen
        self._seen.add((fingerprint, state))
        return not known
