"""Times as the viewer reads them."""

import time
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import streamlit as st

_known_zones = cache(available_timezones)
now_ns = time.time_ns


def zone() -> ZoneInfo:
    name = st.context.timezone
    return ZoneInfo(name if name and name in _known_zones() else "UTC")


def local(time_ns: int) -> datetime:
    return datetime.fromtimestamp(time_ns / 1e9, zone())


def when(time_ns: int) -> str:
    """Say "Today 14:05", "3 Mar 14:05" or "3 Mar 2024"."""
    moment, today = local(time_ns), local(now_ns())
    if moment.date() == today.date():
        return f"Today {moment:%H:%M}"
    return f"{moment.day} {moment:%b %H:%M}" if moment.year == today.year else f"{moment.day} {moment:%b %Y}"
