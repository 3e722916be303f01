"""When a limit is reached. The brakes, the gateway, its keys, what-if and `check` all ask here."""

_ROUNDING = 1e-12  # as a share of the limit: ten times 0.1 adds up to just under 1


def reached(used: float, limit: float | None) -> bool:
    """Say whether nothing is left, so that the next call is refused. None is no limit."""
    return limit is not None and used >= limit * (1 - _ROUNDING)


def exceeded(used: float, limit: float | None) -> bool:
    """Say whether more was used than the limit allows."""
    return limit is not None and used > limit * (1 + _ROUNDING)
