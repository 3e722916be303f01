"""A shop's support agent: two good conversations, a search that goes nowhere, and a refund that never happened."""

import json
import re

import spinwatch
from spinwatch import checks
from spinwatch_collector.demo import clock
from spinwatch_collector.demo.agent import Agent
from spinwatch_collector.demo.model_server import Model, Reply, use_tool

ORDERS = {
    "A-1042": {"item": "Espresso grinder", "paid": "$189.00", "by": "card", "status": "delivered 6 days ago"},
    "A-1187": {"item": "Gooseneck kettle", "paid": "$74.00", "by": "wallet", "status": "delivered 2 days ago"},
    "A-1203": {"item": "Dual-boiler machine", "paid": "$1,240.00", "by": "card", "status": "at the regional depot"},
}
ARTICLES = {
    "Returns and refunds": "Damaged or faulty goods are refunded in full within 30 days of delivery. The money goes "
    "back to the original payment method and takes three to five working days to arrive.",
    "Delivery times": "Parcels usually leave a regional depot within two working days. Carriers give no fixed date "
    "for freight over 20 kg, and ring the customer to arrange a slot.",
    "Warranty": "Machines and grinders carry a two-year warranty on parts and labour. Register the serial number in "
    "your account, and keep the receipt. Scale damage is not covered.",
}
COMPLAINTS = {
    "A-1042": "The grinder from order A-1042 came with a cracked hopper. Can I have my money back?",
    "A-1187": "The kettle from order A-1187 leaks at the handle. Please refund it.",
}
refunded: set[str] = set()


@spinwatch.tool
def find_order(order: str) -> str:
    """Look up an order by its number."""
    clock.spend(0.3)
    return json.dumps({"order": order, **ORDERS[order]})


@spinwatch.tool
def search_help(query: str) -> str:
    """Search the help centre and return the best article."""
    clock.spend(1.8)
    words = set(query.lower().split())
    title = max(ARTICLES, key=lambda title: len(words & set(title.lower().split())))
    return f"# {title}\n\n{ARTICLES[title]}"


@spinwatch.tool
def issue_refund(order: str) -> str:
    """Refund an order in full."""
    clock.spend(2.4)
    if ORDERS[order]["by"] == "wallet":
        raise ConnectionError("the wallet provider answered 503 Service Unavailable")
    refunded.add(order)
    return json.dumps({"order": order, "refunded": ORDERS[order]["paid"]})


def no_promises(answer: str) -> str | None:
    promise = re.search(r"\b(guarantee|promise)\w*", answer)
    return f'The word "{promise[0]}" commits the shop to a date that it does not control.' if promise else None


def card_numbers(answer: str) -> str | None:
    return "The answer contains a card number." if re.search(r"\b(?:\d[ -]?){13,19}\b", answer) else None


AGENT = Agent(
    Model("gpt-5.4", read_rate=9000, write_rate=40),
    "You answer the customers of a shop that sells coffee equipment. Check the order and the help centre before you "
    "reply. Be brief and kind, and promise nothing that the help centre does not.",
    tools=[find_order, search_help, issue_refund],
    guards=[card_numbers, no_promises],
)


def _answer(question: str, *script: Reply, refunds: str = "") -> None:
    with spinwatch.run("support", version="v7", tags=["chat"]) as run:
        checks.placeholders(AGENT.answer(question, script), shadow=True)  # It is on trial, and lets all through.
        if refunds:
            run.verify("refund recorded", refunds in refunded)


def order_status() -> None:
    _answer(
        "Where is order A-1203? I was hoping to have it for the weekend.",
        use_tool("find_order", order="A-1203"),
        use_tool("search_help", query="delivery from depot"),
        "Your machine is at the regional depot, and I guarantee that it will be with you by Friday.",
        "Your machine is at the regional depot. Parcels usually leave within two working days, and the carrier will "
        "ring you to arrange a slot. Kind regards, [Your name]",
    )


def refund(order: str) -> None:
    _answer(
        COMPLAINTS[order],
        use_tool("find_order", order=order),
        use_tool("search_help", query="refunds for damaged goods"),
        use_tool("issue_refund", order=order),
        f"I'm sorry about that. I have refunded {ORDERS[order]['paid']}, which should reach you within five days.",
        refunds=order,
    )


def stuck_search() -> None:
    queries = [
        "warranty abroad",
        "warranty after moving to Norway",
        "international warranty",
        "warranty outside the country of purchase",
        "transfer warranty to another country",
        "warranty repairs in Europe",
        "overseas warranty claim",
        "warranty Norway service centre",
        "is the warranty valid worldwide",
        "warranty territory",
        "warranty for emigrating customers",
        "cross-border warranty cover",
        "global warranty policy",
        "warranty terms by country",
    ]
    _answer(
        "I'm moving to Norway. Will my machine still be under warranty there?",
        *(use_tool("search_help", query=query) for query in queries),
        "Your machine has a two-year warranty, but I could not find out whether it applies in Norway.",
    )
