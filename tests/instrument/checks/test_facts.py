import json
import subprocess
import sys
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency, format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from spinwatch import checks

LOCALES = st.sampled_from("en_US en_IN de_DE fr_FR es_ES it_IT pt_BR nl_NL sv_SE pl_PL ru_RU ja_JP".split())  # noqa: SIM905
quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)


class Document:
    def __init__(self, text):
        self.text = text


# A source, what it supports, and what it does not.
CASES = [
    ("Preis: 1.030 €", ["€1,030", "1030 euros", "EUR 1030.00", "EUR1030", "1 030 €"], ["$1,030", "€1,300", "€30"]),
    (
        "It costs $1,250.",
        ["1.250 US-Dollar", "USD 1250", "$1.25k", "about $1,300"],
        ["$250", "$125", "£1,250", "$1,300"],
    ),
    ("1\u202f234,56\u00a0€", ["€1,234.56", "€1,234.6"], ["€1,234.65", "1,234.56 CHF", "€234.56"]),
    ('{"amount": 1030.5, "currency": "EUR"}', ["€1,030.50"], ["$1,030.50", "€1,030.05"]),
    ('{"price": 49.99, "cents": 1250}', ["$49.99", "$12.50"], ["$49.90", "$50", "$125"]),
    ("US$20 or 30 CAD", ["$20", "$30", "CA$30"], ["CA$20", "30 USD"]),
    ("Plans: 5 € 7 $", ["€5", "$7"], ["£5"]),
    ("From $10 $20", ["$10", "$20"], ["€10"]),
    ("id,qty,price\nA,5,120\nB,7,1030.50\n", ["120", "5", "$1,030.50"], ["121", "$1,030.05"]),
    ("[100,200,300]", ["200"], ["400"]),
    ("Umsatz: 1,2 Mio. €", ["€1.2 million", "€1,200,000", "€1.2M"], ["€1.2 billion", "€1.3 million", "$1.2 million"]),
    ("Revenue was 1,234,567 dollars", ["$1.2 million", "$1.23M", "over $1 million"], ["$1.4 million", "$1,234,576"]),
    ("价格是3万元", ["30,000"], ["40,000"]),
    ("\u0661\u066c\u0660\u0663\u0660", ["1,030", "1\u2019030"], ["1,031"]),
    ("Growth of 12,5 %", ["12.5%", "12.5 percent", "12,5 Prozent"], ["15.2%", "$12.5", "12.5 days", "125%"]),
    ("Price: $100.00", ["under $110"], ["under $130"]),
    ('{"rate": 0.1834}', ["18.34%", "18.3%", "about 18%"], ["19.3%"]),
    ("Due 2024-03-05T14:30:00Z", ["March 5, 2024", "5. März 2024", "05.03.2024", "3/5/24", "5 de marzo de 2024"], []),
    ("Due 2024-03-05T14:30:00Z", ["the 5th of March", "March 2024", "2024年3月5日", "2:30 PM", "14:30"], ["2:45 PM"]),
    ("Due 2024-03-05", [], ["March 6, 2024", "May 3, 2024", "March 5, 2025", "April 2024", "2024-05-03"]),
    ("am 5. März 2024", ["2024-03-05", "Mar 5", "5 mars 2024"], ["2025-03-05", "2024-04-05", "March 15"]),
    ("am 05.03.2024", ["March 5, 2024"], ["May 3, 2024"]),
    ("Open March 5\u20137, 2024 from 3 pm", ["March 7", "5 to 7 March 2024", "15:00"], ["March 8", "16:00"]),
    ("innerhalb von 14 Tagen", ["14 days", "2 weeks", "14-day"], ["14 months", "15 days", "14%"]),
    ("takes 90 minutes", ["1.5 hours", "1 hour 30 minutes", "1h30m"], ["90 hours", "2 hours"]),
    ("takes 2h 15min", ["135 minutes"], ["125 minutes"]),
    ("within three days", ["3 days", "72 hours"], ["3 weeks", "4 days"]),
    (
        "Flight HAT284, order INV-2041",
        ["hat284", "HAT 284", "INV2041", "INV\u20112041"],
        ["HAT248", "INV-204", "REF-2041"],
    ),
    ("version 1.2.3, commit 3fa9c07be1", ["v1.2.3", "3fa9c07"], ["1.2.4", "3fa9c08", "9"]),
    ("    41→a = b\n    42→c = d", ["line 42"], ["42 tests"]),
    ("gift_card_8887175, Visa 7447", ["ending in 7175", "XXXX7447", "xxxx-7447"], ["ending in 8887", "****7448"]),
    ("保修24月, 6月", ["24月", "6月"], ["7月"]),
    ("call 4155550132", ["(415) 555-0132", "415.555.0132"], ["415-555-0123"]),
    ("twenty-five seats, a week", ["25", "7 days"], ["26", "1 month"]),
    ("(in millions) Revenue 4,213", ["$4,213 million"], ["$4,231 million"]),
    ('{"created": 1709649000}', ["March 5, 2024"], ["March 8, 2024"]),
    ("5 Mar 2024, noon to 14:30", ["5. 3. 2024", "5 मार्च 2024", "12 PM", "14.30 Uhr"], ["5 अप्रैल 2024", "2.45pm"]),
    ("seat 12A, plan KB-2", ["OAuth2", "B2B", "COVID-19", "SHA-256"], ["14A", "KB-7", "ZFA04Y"]),
    (
        "HAT136 and INV-44 on 2024-05-20 at 19:35",
        ["19 h 35"],
        ["$136", "44 days", "$20", "20 days", "5%", "$35", "19 days"],
    ),
    ("50 mcg, 4000 mg, 5 mL, 10 km", ["50 µg", "0.05 mg", "4 g", "5 Milliliter"], ["50 mg", "4 kg", "5 L", "10 miles"]),
    ("$4,213 million, 2 sites", ["$4.2B"], ["$4.2M", "2,000"]),
    ("$(312) thousand", ["$312K"], ["$312M"]),
    ("up 12.4%", ["12%"], ["13%"]),
    ("12800, 4,213 million, 35000", ["1万2800円", "42億1300万", "3万5千"], ["1万2900円", "43億1300万"]),
    ("1만 2,800원", ["12,800"], ["2,800"]),
    ('{"duration_minutes": 105}', ["1h 45m"], ["1h 55m"]),
    ("GB29NWBK60161331926819, expires 09/27", ["ending 6819", "September 2027"], ["ending 6891", "September 2028"]),
]


@pytest.mark.parametrize(("source", "supported", "unsupported"), CASES)
def test_a_source_supports_its_facts_in_any_format_and_no_others(source, supported, unsupported):
    assert [fact for fact in supported if not checks.facts(f"It is {fact}.", [source])] == []
    assert [fact for fact in unsupported if checks.facts(f"It is {fact}.", [source])] == []


@pytest.mark.parametrize(
    "answer",
    [
        "1. Pack\n2) Ship\n  3.1. Wait\n**4. Pay**\n### 5. Done\n(6) Rest",
        "First (1) pack, then (2) ship. Step 3: wait [4].",
        "Do this: 1. Pack 2. Ship 3. Wait",
        "| # | Task |\n|---|---|\n| 1 | Pack |\n| 2 | Ship |",
        "See https://example.com/2024/77 and main.go:24, as noted².",
        "```python\nretries = 77\n```",
        'Match `[a-z0-9]+`, e.g. `ab12`. {"confidence": 0.9}',
        "### Flight 1: out\n**Passenger 2**: Sam, the 2nd in line [Source 3]【4:0†source】",
        "What is the order's id (e.g., #W0000000)?",
        json.dumps({"steps": "Do this:\n1. Pack\n2. Café"}),
        "You have 2 options:\n1. Keep it\n2. Cancel\n\nReply with 1 or 2, or see steps 3-4.",
        "In an emergency, call 911. An id looks like ORD-12345.",
        "1. Run: ```sh\nsleep 77\n```",
        "",
        None,
    ],
)
def test_numbering_links_and_programs_are_no_facts(answer):
    assert checks.facts(answer, sources=[]) == checks.Verdict(True)


def test_the_reason_has_the_offending_text_as_written():
    verdict = checks.facts("1. Café: 1\u202f300\u00a0€ on 6. März 2024, for 2 days", "1.030 € for 2 days")
    assert verdict.reason == "Not in the sources: “1\u202f300\u00a0€”, “6. März 2024”."
    assert verdict.warning.startswith(verdict.reason)


@pytest.mark.parametrize(
    "sources",
    [
        *("€5", b"\xe2\x82\xac5", {"price": "€5"}, [{"price": 5}], iter(["€5"]), json.dumps("€5")),
        *(
            [Document("€5")],
            ValueError("€5"),
            [{"role": "user", "content": "€5"}, {"role": "assistant", "content": "€7"}],
        ),
    ],
)
def test_sources_may_be_of_any_kind(sources):
    assert checks.facts("€5 or €7", sources).reason == "Not in the sources: “€7”."


@quick
@given(st.integers(1, 10**11), st.integers(1, 999), LOCALES, LOCALES)
def test_an_amount_is_the_same_in_any_two_locales(cents, change, theirs, ours):
    def written(cents, currency, locale):
        return f"Sum: {format_currency(Decimal(cents) / 100, currency, locale=locale)}."

    source = written(cents, "EUR", theirs)
    assert checks.facts(written(cents, "EUR", ours), [source])
    assert not checks.facts(written(cents + change, "EUR", ours), [source])
    assert not checks.facts(written(cents, "GBP", ours), [source])


@quick
@given(st.integers(1, 10**12), LOCALES, LOCALES)
def test_a_whole_number_is_the_same_in_any_two_locales(number, theirs, ours):
    source = f"Count: {format_decimal(number, locale=theirs)} in all"
    assert checks.facts(f"We have {format_decimal(number, locale=ours)}.", [source])
    assert not checks.facts(f"We have {number + 10**13}.", [source])


@quick
@given(st.dates().map(lambda day: day.replace(year=2000 + day.year % 12 * 4)), LOCALES, LOCALES)
def test_a_date_is_the_same_in_any_two_languages(day, theirs, ours):
    source = format_date(day, "long", locale=theirs)
    assert checks.facts(f"On {format_date(day, 'long', locale=ours)}", [source])
    assert checks.facts(f"On {day}", [source])
    assert not checks.facts(f"On {day.replace(year=day.year + 4)}", [source])


@quick
@given(
    st.lists(st.sampled_from([*"0123456789.,:-/ '$€%²\n\0\ud800aTkM月", " May ", " days", "1" * 30]), max_size=30).map(
        "".join
    )
)
def test_any_text_supports_itself(text):
    assert checks.facts(text, [text]) == checks.Verdict(True)


def test_the_base_install_imports_the_checks_and_names_the_extra_only_where_it_is_needed(tmp_path):
    script = """
import sys
sys.modules.update(babel=None, jsonschema=None)
import spinwatch
assert "spinwatch.checks" not in sys.modules
from spinwatch import checks
assert not checks.quotes('"not in there"', ["text"]) and not checks.adds_up(5, [2, 2])
for check in (lambda: checks.facts("5", ["5"]), lambda: checks.schema("5", {})):
    try:
        check()
    except ImportError as error:
        print(error)
"""
    environment = {"SPINWATCH_FILE": str(tmp_path / "spans.jsonl")}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert [line.partition("pip install ")[2].split()[0] for line in done.stdout.splitlines()] == [
        "babel",
        "jsonschema",
    ]
