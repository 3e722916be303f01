"""Take out of a run's summary what it quotes from the conversation.

A finding puts a quote between double quotes, or ends with a guard's reason. A new kind must do the same.
"""

import re

from msgspec.structs import replace

from spinwatch_queries.findings.diagnosis import names
from spinwatch_queries.summary import SPIRAL, Finding, RunSummary

_QUOTE = re.compile(r'".*"', re.DOTALL)  # It runs to the last mark, since the quoted text can hold one.
_EMPTIED = re.compile(r' \((?:at )?"…"[^)]*\)|: "…"')
_REASON = re.compile(r"[;:] .*", re.DOTALL)
_ARGUMENTS = re.compile(r"""[(\[{<="'\n]\W*\w.*""", re.DOTALL)


def without_text(run: RunSummary) -> RunSummary:
    """The figures stay, and so do the names of agents, models, tools and guards."""
    # A weak model can write a call's arguments into the tool's name.
    garbled = {names([tool]): _ARGUMENTS.sub("…", tool) for tool in run.called_tools if _ARGUMENTS.search(tool)}

    def renamed(sentence: str) -> str:
        for name in sorted(garbled, key=len, reverse=True):
            sentence = sentence.replace(name, garbled[name])
        return sentence

    def unquoted(finding: Finding) -> str:
        if finding.kind in (SPIRAL, "unverified_answer"):
            return _REASON.sub(".", finding.summary)
        return _without_quotes(renamed(finding.summary))

    verdict, findings = run.verdict, []
    for finding in sorted(run.findings, key=lambda finding: -len(finding.summary)):
        findings.append(replace(finding, summary=unquoted(finding), fix=renamed(finding.fix)))
        # A verdict's clause is a finding's sentence, but for the case of its first letter and its full stop.
        verdict = verdict.replace(finding.summary[1:].removesuffix("."), findings[-1].summary[1:].removesuffix("."))
    return replace(
        run,
        title="",
        verdict=_without_quotes(renamed(verdict)) if '"' in verdict.replace('"…"', "") else renamed(verdict),
        fix=renamed(run.fix),
        findings=sorted(findings, key=lambda finding: finding.first_turn),
        bill=[replace(line, name=_ARGUMENTS.sub("…", line.name)) for line in run.bill],
        dearest=[replace(item, name=_ARGUMENTS.sub("…", item.name)) for item in run.dearest],
    )


def _without_quotes(sentence: str) -> str:
    return _EMPTIED.sub("", _QUOTE.sub('"…"', sentence))
