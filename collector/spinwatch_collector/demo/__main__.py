"""Play a day of agent runs in a few seconds, recording them as `spinwatch.auto` would in any agent."""

import time
from collections.abc import Callable
from functools import partial

from spinwatch_collector.demo import clock


def main() -> None:
    time.time_ns = clock.now_ns  # OpenTelemetry binds it when it is loaded, so this comes before the imports.

    import spinwatch.auto  # noqa: F401
    from spinwatch_collector.demo import invoices, migration, research, support

    by_hours_ago: dict[float, Callable[[], None]] = {
        21.4: partial(support.refund, "A-1042"),
        17.8: migration.healthy_long_run,
        9.5: support.stuck_search,
        6.2: partial(support.refund, "A-1187"),
        3.3: research.incident,
        1.6: support.order_status,
        0.4: research.after_the_fix,
    }
    for place, months in enumerate((7, 5, 9, 6, 8, 6, 9, 5, 7, 7)):  # The prompt is mended after the fifth audit.
        by_hours_ago[23 - 2 * place] = partial(invoices.audit, months, invoices.AGENT if place < 5 else invoices.MENDED)
    for hours_ago in sorted(by_hours_ago, reverse=True):
        clock.rewind_to(hours_ago)
        by_hours_ago[hours_ago]()


if __name__ == "__main__":
    main()
