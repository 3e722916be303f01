"""One colour per concept, for charts and the style sheet alike.

The hues follow the Okabe-Ito set, which colour-blind readers can tell apart, at a lightness that shows on both
backgrounds. Blues and greys are useful work, amber is waste in general, and each other hue is one kind of it.
"""

from functools import cache
from importlib.resources import files

COLOURS = {
    "cached": "#8fb4d6a0",
    "written": "#56b4e9",
    "new": "#2f74c0",
    "output": "light-dark(#27364b, #dde5f0)",
    "useful": "#8a8f9970",
    "waste": "#e0a020",
    "cache_reread": "#e0662b",
    "rejection_spiral": "#bf5fa6",
    "no_progress": "#119c82",
    "unverified_answer": "#d6404e",
    "stalled": "#119c8238",
    "other": "#8a8f99",
    "bill_head": "#5f7590",
    "bill_system": "#7d6fc4",
    "bill_tools": "#b7aee6",
    "bill_user": "#6fc7b5",
    "bill_assistant": "#8cc4ea",
    "bill_tool_result": "#2f74c0",
    "bill_output": "light-dark(#27364b, #dde5f0)",
    "bill_fees": "#a08a6a",
    "bill_unexplained": "#8a8f9970",
}

_LIGHT_AND_DARK = {
    "primaryColor": ("#2563ad", "#5b9be0"),
    "linkColor": ("#2563ad", "#82b6ee"),
    "backgroundColor": ("#ffffff", "#12161c"),
    "secondaryBackgroundColor": ("#f5f6f8", "#1b212a"),
    "textColor": ("#1c2430", "#e4e8ee"),
    "borderColor": ("#e0e3e9", "#2d3541"),
}
OPTIONS = {
    "theme.baseFontSize": 15,
    "theme.baseRadius": "0.45rem",
    "theme.headingFontSizes": ["1.75rem", "1.2rem", "1.05rem"],
    "theme.headingFontWeights": [600, 600, 600],
    "theme.linkUnderline": False,
    "theme.paddingTop": "0rem",
    "theme.paddingBottom": "4rem",
    **{f"theme.light.{name}": light for name, (light, _) in _LIGHT_AND_DARK.items()},
    **{f"theme.dark.{name}": dark for name, (_, dark) in _LIGHT_AND_DARK.items()},
}


@cache
def asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def style_sheet() -> str:
    variables = COLOURS | {name: f"light-dark({light}, {dark})" for name, (light, dark) in _LIGHT_AND_DARK.items()}
    declarations = "".join(f"--{name}: {colour};" for name, colour in variables.items())
    return f"<style>.sw, .stApp {{{declarations}}}{asset('style.css')}</style>"
