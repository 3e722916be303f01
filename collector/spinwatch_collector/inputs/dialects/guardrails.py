"""Guardrails AI and NeMo Guardrails. Each validator or rail is a guard, and the spans around it only sum up."""

from spinwatch_collector.inputs.dialects._draft import Draft, dialect

_OUTPUT = "validator.validate.output."
_ON_FAIL = {"fix": "modify", "filter": "modify", "noop": "released"}  # After these the model is not asked again.


@dialect("type")
def _guardrails_ai(draft: Draft) -> None:
    kind = draft.text("type")
    if kind == "guardrails/guard/step/validator":
        name = draft.values.get("validator.name") or draft.raw.name.removesuffix(".validate")
        verdicts = {"pass": "pass", "fail": _ON_FAIL.get(_word(draft, "validator.on_fail"), "reject")}
        reason = draft.values.get(_OUTPUT + "error_message")
        draft.offer_guard(name, verdicts.get(_word(draft, _OUTPUT + "outcome")), reason)
    elif kind in ("guardrails/guard", "guardrails/guard/step"):
        draft.kind = "other"
    elif kind == "guardrails/guard/step/call":
        draft.kind = "llm"


def _word(draft: Draft, name: str) -> str:
    """Values come bare, quoted as JSON, or as an enum's `OnFailAction.FIX`."""
    return draft.text(name).strip("\"'").rpartition(".")[2].lower()


@dialect("rail.type")
def _nemo(draft: Draft) -> None:
    if draft.text("rail.type").lower() not in ("dialog", "generation"):  # These produce the answer and judge nothing.
        stopped = draft.values.get("rail.stop") in (True, "true")
        verdict = "reject" if stopped else "error" if draft.raw.failed else "pass"
        draft.offer_guard(draft.values.get("rail.name"), verdict, draft.values.get("guardrails.rail.reason"))
