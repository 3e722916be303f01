"""A named run, or a subagent inside one."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Self

from spinwatch._agent import braking, calls, scopes
from spinwatch._agent.scopes import Scope
from spinwatch._agent.values import digest_of
from spinwatch._export import process
from spinwatch._hooks.safety import contained, warn_once
from spinwatch.core import attributes as attr
from spinwatch.core.brakes import Brakes


class AgentScope(Scope):
    """It starts a run, or a subagent if there is a parent. The parent defaults to the current scope."""

    def __init__(
        self, name: str, *, version: str | None = None, session: str | None = None, parent: Scope | None = None
    ) -> None:
        super().__init__(parent or scopes.current())
        labels = {attr.AGENT: name, attr.AGENT_VERSION: version, attr.CONVERSATION: session}
        self.labels = self.labels | {key: str(value) for key, value in labels.items() if value is not None}
        self._span = self.start(f"invoke_agent {name}", {attr.OPERATION: "invoke_agent"})
        self.span_id = self._span.span_id
        process.unfinished.add(self.end)

    def label(self, user: str | None, tags: Iterable[str]) -> None:
        named = [f"{key}={value}" for key, value in tags.items()] if isinstance(tags, Mapping) else tags
        given = {attr.USER: user and str(user), attr.TAGS: [named] if isinstance(named, str) else [*map(str, named)]}
        labels = {name: value for name, value in given.items() if value}
        self.labels = self.labels | labels
        self._span.attributes |= labels

    def declare_guards(self, names: Iterable[str]) -> None:
        """The first declaration replaces the default, which is every `@guard` of the process."""
        earlier = () if self.trace.guards is scopes.declared_guards else self.trace.guards
        self.trace.guards = list(dict.fromkeys([*earlier, *map(str, names)]))

    def end(self, error: BaseException | None = None) -> None:
        if self.closed:
            return
        self.close()
        process.unfinished.discard(self.end)
        with contained("ending a run"):
            self._span.fail_with(error)
            self.finish(self._span)


class Run:
    """`with spinwatch.run(...)` gives one of these."""

    def __init__(self, scope: AgentScope, name: str, limits: Iterable[str]) -> None:
        self._scope, self._name, self._limits = scope, name, " and ".join(limits)

    @property
    def id(self) -> str:
        """The run's id in the dashboard and on the command line. From its first reply through a gateway, that run's."""
        return self._scope.trace.gateway_run or self._scope.trace.id

    def verify(self, name: str, ok: bool) -> None:
        """Record a check of the end state, such as whether the tests pass. The run succeeded if all such checks do."""
        with contained("recording an end-state check"):
            attributes = {attr.VERIFY_NAME: str(name), attr.VERIFY_OK: bool(ok)}
            self._scope.finish(self._scope.start(f"verify {name}", attributes))

    def __enter__(self) -> Self:
        self._scope.activate()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        stopped = braking.stop_behind(error, self._scope.stopped)
        self._scope.end(stopped or error)
        if stopped:
            raise stopped from error
        if self._limits and not error and not self._scope.has_called:
            warn_once(
                "no calls",
                f"the run {self._name!r} has {self._limits} but saw no model call. If it made any, they were not "
                "counted and cannot be stopped: `spinwatch doctor` says which clients are watched, and "
                "`spinwatch.model_call` records any other",
            )

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def run(
    name: str,
    *,
    version: str | None = None,
    session: str | None = None,
    user: str | None = None,
    tags: Iterable[str] = (),
    guards: Iterable[str] | None = None,
    max_rejections: int | None = None,
    patience: int | None = None,
    max_cost: float | None = None,
    max_tokens: int | None = None,
    max_seconds: float | None = None,
) -> Run:
    """Name and bound a run, with `with` or `async with`. Inside another run it is a subagent of that run.

    `session` joins the runs of one conversation, and `user` and `tags` label it for filtering. `guards` names the
    guards that should run; the default is every `@guard` of the process. The rest are brakes, which raise `Stopped`
    before the next model call.
    """
    limits = {"patience": patience, "max_cost": max_cost, "max_tokens": max_tokens, "max_seconds": max_seconds}
    for brake, limit in limits.items():
        if limit is not None and not limit > 0:
            raise ValueError(f"{brake} must be above 0, not {limit!r}")
    if max_rejections is not None and max_rejections < 0:
        raise ValueError(f"max_rejections must be 0 or more, not {max_rejections!r}")
    if max_cost is not None and not find_spec("genai_prices"):
        raise ImportError("max_cost needs spinwatch's [prices] extra: pip install genai-prices")
    prices = None if max_cost is None else braking.prices()

    scope = AgentScope(name, version=version, session=session)
    with contained("labelling a run"):
        scope.label(user, tags)
    scope.trace.prices = scope.trace.prices or prices
    if guards is not None:
        scope.declare_guards(guards)
    if max_rejections is not None or any(limits.values()):
        exempt = braking.exempt_tools(str(name)) if patience else []
        scope.brakes += (Brakes(max_rejections, patience, max_cost, max_tokens, max_seconds, exempt_tools=exempt),)
        import_module("spinwatch.auto")  # a brake must hold even where that was forgotten
    return Run(scope, name, [brake for brake, limit in limits.items() if limit])


def state(value: object) -> None:
    """Record a fingerprint of the task's state. A tool step that changes it has made progress."""
    with contained("recording state"):
        calls.locate()[0].trace.state = digest_of(value)
