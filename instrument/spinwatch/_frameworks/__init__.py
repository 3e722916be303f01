"""Adapters that add what the wire lacks: run boundaries, real tool timing and guard verdicts."""


def install() -> None:
    """Adapt each supported framework, whether it is imported already or later."""
