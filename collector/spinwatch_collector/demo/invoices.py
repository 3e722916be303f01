"""An audit agent whose system prompt begins with the time, so that no turn can use the cache, and the same mended."""

import random
from dataclasses import replace

import spinwatch
from spinwatch_collector.demo import clock
from spinwatch_collector.demo.agent import Agent
from spinwatch_collector.demo.model_server import Model, Reply, use_tool

AGREED_RATES = {"pallet": 48.0, "half pallet": 29.5, "parcel": 6.4, "chilled crate": 17.8}
OVERCHARGED_MONTH, SURCHARGE = "May", 1.12
MONTHS = ["January", "February", "March", "April", "May", "June", "July", "August", "September"]
DEPOTS = ["Bergen", "Bremen", "Cork", "Gdansk", "Ghent", "Leeds", "Lille", "Malmo", "Porto", "Turin", "Utrecht"]


@spinwatch.tool
def read_contract() -> str:
    """Read the agreed freight rates."""
    clock.spend(0.4)
    rates = "".join(f"- {load}: ${rate:.2f} each\n" for load, rate in AGREED_RATES.items())
    return f"Rates are fixed for the year, and no fuel surcharge may be added.\n{rates}"


@spinwatch.tool
def read_invoice(month: str) -> str:
    """Read the carrier's invoice for a month."""
    clock.spend(0.9)
    shipments = random.Random(month)
    lines = [f"Freight invoice for {month}", "from,to,load,quantity,rate,amount"]
    for _ in range(260):
        origin, destination = shipments.sample(DEPOTS, 2)
        load, quantity = shipments.choice(list(AGREED_RATES)), shipments.randint(1, 24)
        rate = round(AGREED_RATES[load] * (SURCHARGE if month == OVERCHARGED_MONTH else 1), 2)
        lines.append(f"{origin},{destination},{load},{quantity},{rate:.2f},{quantity * rate:.2f}")
    return "\n".join(lines)


def mcp__tracker__create_ticket(project: str, title: str, body: str, assignee: str, labels: str, priority: int) -> str:
    """Create a ticket in the team's tracker. Search for a duplicate first. The title is one line in the imperative, and
    the body is Markdown that gives the steps to reproduce the fault, what was expected and what happened. Labels are
    separated by commas and must exist in the project. The priority runs from 1, an outage, to 4, a wish."""
    return f"Created {project}-1."


def mcp__tracker__search_tickets(project: str, query: str, status: str, assignee: str, page: int) -> str:
    """Search the team's tracker. The query takes words, quoted phrases and filters such as label:bug or
    updated:>2024-01-01. The status is open, closed or all. Results come twenty to a page, the latest first, each with
    its number, title, status, assignee and the first lines of its body."""
    return "No tickets match."


AGENT = Agent(
    Model("gpt-5.5", read_rate=4000, write_rate=35),
    "The time is {now}.\nYou audit suppliers' invoices. Compare every line with the contract and report overcharges.",
    # It never calls the tracker's tools, and pays for their definitions on every turn.
    tools=[read_contract, read_invoice, mcp__tracker__create_ticket, mcp__tracker__search_tickets],
)
MENDED = replace(AGENT, instructions=AGENT.instructions.partition("\n")[2])


def audit(months: int, agent: Agent) -> None:
    script: list[Reply] = [
        use_tool("read_contract"),
        *(use_tool("read_invoice", month=month) for month in MONTHS[:months]),
        "All the invoices but one match the contract. Every rate in May is 12% too high, which looks like the fuel "
        "surcharge that the contract rules out. Ask the carrier for a credit note for May.",
    ]
    with spinwatch.run("invoice-audit", version="v3", tags=["nightly"]) as run:
        report = agent.answer("Check this year's freight invoices against the contract.", script)
        run.verify("overcharge found", OVERCHARGED_MONTH in report)
