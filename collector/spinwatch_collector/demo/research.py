"""A research agent on a local model, whose corrections edit the system prompt, and the same agent mended."""

import math
import random
import re
from dataclasses import replace
from datetime import date, timedelta

import spinwatch
from spinwatch_collector.demo import clock
from spinwatch_collector.demo.agent import Agent
from spinwatch_collector.demo.model_server import Model, use_tool

QUESTION = "Did the heat pumps in last winter's field trial stay efficient below -10 °C? Quote the site reports."
REPORTS = {
    "hillside": "Twelve detached houses with underfloor heating. Efficiency fell in the January cold spell, but the "
    "coefficient of performance never dropped below 2.0 and no backup heater ran.",
    "harbour": "Eight flats on the sea front. Damp air iced the outdoor coils, and defrost cycles took up to a tenth "
    "of the running time on freezing days.",
    "old-town": "Six stone terraces with their original radiators. Flow temperatures of 55 °C were needed, which made "
    "this the least efficient site of the trial.",
    "valley": "Ten bungalows in a frost hollow. Every home held its set temperature through the coldest night.",
    "school": "A primary school heated on weekdays only. Warming the building on Monday mornings caused the peaks.",
    "orchard": "Fourteen new homes built to a low-energy standard. Oversized units cycled on and off in mild weather.",
    "mill-lane": "A converted mill with one shared loop. A stuck mixing valve was found and replaced in December.",
    "care-home": "Forty rooms kept at 23 °C all day. Hot water made up a third of the load, and ran on a night tariff.",
    "moor-farm": "An exposed farmhouse at 400 m. Drifting snow blocked the intake twice, until the unit was raised.",
}
TRIAL_START, TRIAL_DAYS = date(2024, 10, 1), 192


@spinwatch.tool
def search_library(query: str) -> str:
    """Find site reports that mention a word."""
    clock.spend(0.6)
    reports = {site: f"Heat pump trial, {site} site. {summary}" for site, summary in REPORTS.items()}
    return "\n".join(f"[{site}] {text.split('. ')[1]}" for site, text in reports.items() if query in text.lower())


@spinwatch.tool
def read_report(site: str) -> str:
    """Read a site's report with its daily meter log."""
    clock.spend(1.1)
    noise = random.Random(site)
    rows = []
    for day in range(TRIAL_DAYS):
        outdoors = 11 - 20 * math.sin(math.pi * day / TRIAL_DAYS) + noise.uniform(-3, 3)
        heat = (17 - outdoors) * noise.uniform(28, 32)
        cop = 3.1 + 0.075 * outdoors + noise.uniform(0, 0.2) - (0.5 if site == "old-town" else 0)
        when = TRIAL_START + timedelta(day)
        rows.append(f"| {when} | {outdoors:5.1f} °C | {heat:5.1f} kWh | {heat / cop:5.1f} kWh | {cop:.2f} |\n")
    header = "| Day | Outdoors | Heat delivered | Electricity | COP |\n|---|---|---|---|---|\n"
    return f"# Heat pump trial: {site}\n\n{REPORTS[site]}\n\n## Daily log\n\n{header}{''.join(rows)}"


def quote(answer: str) -> str | None:
    for quoted in re.findall(r'"(.+?)"', answer):
        if not any(quoted in report for report in REPORTS.values()):
            return f"No report says '{quoted}'."
    return None


def source(answer: str) -> str | None:
    unknown = [cited for cited in re.findall(r"\[(.+?)\]", answer) if cited not in REPORTS]
    return f"The citation [{unknown[0]}] names no report in the library." if unknown else None


AGENT = Agent(
    Model("qwen3-32b-q4_k_m.gguf", read_rate=345, write_rate=10.5, local=True),
    "You research questions for a housing association's energy team. Read every relevant report before you answer. "
    "Quote word for word, and cite each report by its id in square brackets.",
    tools=[search_library, read_report],
    guards=[quote, source],
)
READING = [
    use_tool("search_library", query="heat pump"),
    *(use_tool("read_report", site=site) for site in REPORTS),
    use_tool("search_library", query="backup heater"),
]
EXACT_QUOTE = "the coefficient of performance never dropped below 2.0"
MISQUOTES = [
    "the COP never dropped below 2.0",
    "the coefficient of performance never fell below 2.0",
    "performance stayed above 2.0 throughout",
    "the coefficient of performance did not drop below 2.0",
    "the COP never fell below 2",
    "the coefficient of performance never dropped under 2.0",
    "efficiency never dropped below 2.0",
    "the coefficient of performance never went below 2.0",
]


def _draft(quoted: str, cited: str) -> str:
    return (
        "Mostly, yes. Below -10 °C the pumps still gave over two units of heat for each unit of electricity at eight "
        f'of the nine sites. At Hillside "{quoted}" [{cited}], and at Valley "Every home held its set temperature" '
        "[valley]. The exception is Old Town, where small radiators needed hot water and made it "
        '"the least efficient site of the trial" [old-town]. Larger radiators there should come before any new pumps.'
    )


def incident() -> None:
    drafts = [
        *(_draft(misquote, "Hillside report") for misquote in MISQUOTES),
        *(_draft(EXACT_QUOTE, cited) for cited in ("Hillside report", "report 1", "Hillside, p. 1", "hillside")),
    ]
    with spinwatch.run("research", version="v1"):
        replace(AGENT, warns_in_system_prompt=True).answer(QUESTION, READING + drafts)


def after_the_fix() -> None:
    drafts = [_draft(MISQUOTES[0], "hillside"), _draft(EXACT_QUOTE, "hillside")]
    with spinwatch.run("research", version="v2", max_rejections=2):
        AGENT.answer(QUESTION, READING + drafts)
