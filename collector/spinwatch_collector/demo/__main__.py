"""Play a day of agent runs in a few seconds, recording them as `spinwatch.auto` would in any agent."""

import time

from spinwatch_collector.demo import clock


def main() -> None:
    # Before the imports below, because OpenTelemetry binds `time_ns` when it is loaded.
    time.time_ns = clock.now_ns

    import spinwatch.auto  # noqa: F401
    from spinwatch_collector.demo import invoices, migration, research, support

    for hours_ago, play in (
        (21.4, support.refund),
        (17.8, migration.healthy_long_run),
        (13.1, invoices.clock_in_the_prompt),
        (9.5, support.stuck_search),
        (6.2, support.failed_refund),
        (3.3, research.incident),
        (1.6, support.order_status),
        (0.4, research.after_the_fix),
    ):
        clock.rewind_to(hours_ago)
        play()


if __name__ == "__main__":
    main()
