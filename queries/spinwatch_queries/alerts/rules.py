"""An alert rule, as written in `[[alerts]]` or saved from the dashboard, and how two edits of one are joined."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from spinwatch_queries.alerts.presets import PRESETS
from spinwatch_queries.errors import UserError

TIMINGS = {
    "every": "Check every",
    "pending_for": "Fire once it has held for",
    "keep_firing_for": "Resolve once it has been clear for",
}
_CONDITION = {"preset", "threshold", "agent", "query", "key"}
_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def seconds(duration: str) -> int:
    return sum(int(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(r"(\d+)(\w)", duration))


def _duration(value: object) -> object:
    if not isinstance(value, str) or not re.fullmatch(r"([0-9]{1,5}[dhms]){1,4}", value):
        raise ValueError('write a duration such as "30s", "5m" or "1h30m"')
    return value


def _name(value: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,79}", value):
        raise ValueError("use up to 80 letters, digits, spaces, dots and dashes")
    return value


def _url(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]+://\S+|\$\{\w+\}\S*", value):
        raise ValueError("write an Apprise URL such as json://HOST/PATH, with no spaces, or ${VARIABLE}")
    return value


Duration = Annotated[str, BeforeValidator(_duration)]
_one_or_many = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Rule(BaseModel):
    # The input of a failed validation can hold a secret.
    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, serialize_by_alias=True, str_strip_whitespace=True
    )

    name: Annotated[str, AfterValidator(_name)]
    query: str = ""
    key: Annotated[tuple[str, ...], _one_or_many] = ()
    preset: str = ""
    threshold: float | None = Field(default=None, ge=0, le=1e12)
    agent: str = ""
    every: Duration = "30s"
    pending_for: Duration = Field(default="0s", alias="for")
    keep_firing_for: Duration = "0s"
    notify: Annotated[tuple[Annotated[str, AfterValidator(_url)], ...], _one_or_many] = Field(default=(), repr=False)
    paused: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.query) == bool(self.preset):
            raise ValueError("give either a query or a preset")
        if self.preset and self.preset not in PRESETS:
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}")
        if self.query and (self.threshold is not None or self.agent):
            raise ValueError("threshold and agent belong to a preset; with a query, write them into its WHERE")
        if self.preset and self.key:
            raise ValueError("key belongs to a query; a preset has its own")
        if not seconds(self.every):
            raise ValueError("every must be at least 1s")
        return self

    @property
    def sql(self) -> str:
        return self.query or PRESETS[self.preset].sql(self.threshold, self.agent)

    @property
    def condition(self) -> str:
        """Say in one line what the rule watches for."""
        return " ".join(self.query.split()) or PRESETS[self.preset].describe(self.threshold, self.agent)


def parse(fields: dict[str, object]) -> Rule:
    try:
        return Rule.model_validate(fields)
    except ValidationError as error:
        mistake = error.errors()[0]
        problem = ": ".join([*map(str, mistake["loc"][:1]), mistake["msg"].removeprefix("Value error, ")])
        raise UserError(f"{problem[0].upper()}{problem[1:]}.") from None


def _distinct(rules: list[Rule]) -> list[Rule]:
    names = [rule.name for rule in rules]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f'two rules are named "{repeated[0]}"')
    return rules


RuleList = Annotated[list[Rule], AfterValidator(_distinct)]


class Version(BaseModel, frozen=True):
    """A version is a rule as it once was. It has labels in place of URLs, so that an address can hold it."""

    rule: Rule
    labels: tuple[str, ...] = ()


def changes(before: Version, now: Version) -> list[str]:
    """Say what somebody else changed while the rule was being edited."""
    old, new = before.rule, now.rule
    said = [
        (old.sql != new.sql, f"Alert on: {new.condition}"),
        (old.key != new.key, f"Key columns: {', '.join(new.key) or 'the default ones'}"),
        *((getattr(old, name) != getattr(new, name), f"{says} {getattr(new, name)}") for name, says in TIMINGS.items()),
        (before.labels != now.labels, f"Notify: {', '.join(now.labels) or 'nobody'}"),
        (old.paused != new.paused, "It is paused" if new.paused else "It is no longer paused"),
    ]
    return [sentence for has_changed, sentence in said if has_changed]


def merged(opened: Rule, mine: Rule, theirs: Rule) -> Rule:
    """Take from `mine` each field that differs from `opened`, and the rest from `theirs`."""
    touched = {name for name in Rule.model_fields if getattr(mine, name) != getattr(opened, name)}
    if touched & _CONDITION and mine.preset != theirs.preset:  # A threshold means nothing to another preset.
        touched |= _CONDITION
    return theirs.model_copy(update={name: getattr(mine, name) for name in touched})
