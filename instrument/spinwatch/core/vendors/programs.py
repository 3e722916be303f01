"""One profile for each program that makes model calls: its names, its folders, and the wording of its settings."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from spinwatch.core.attributes import SCOPE, TRANSCRIPT_SCOPE


class Folder(NamedTuple):
    """A folder that lies within another, which an environment variable can move."""

    variable: str
    default: "str | Folder"  # the outer folder without the variable; a text is a path from the user's home
    within: str = ""  # It may have wildcards.

    @property
    def outer(self) -> Path:
        if given := os.environ.get(self.variable):
            return Path(given).absolute()
        if isinstance(self.default, Folder):
            return self.default.outer / self.default.within
        return Path(os.path.expanduser("~"), self.default)  # noqa: PTH111 (Path.home raises for a user who has none)


class Setting(NamedTuple):
    """How a program's settings file makes one change of a what-if."""

    keys: tuple[str, ...]
    least: int = 0  # the smallest value of the change that it allows
    offset: int = 0  # what to add to that value
    beaten_by: tuple[str, ...] = ()  # the variables and other settings that win over it

    def entries(self, value: int | str) -> dict[str, int | str]:
        return dict.fromkeys(self.keys, value if isinstance(value, str) else value + self.offset)


class Program(NamedTuple):
    id: str = ""  # the start of its service's name
    name: str = "the agent"  # what a sentence calls it
    command: str = ""
    owns_code: bool = False  # whether its user can change its source
    sessions: tuple[Folder, ...] = ()  # where it keeps them
    worktrees_in_project: str = ""  # the folder of a repository in which it makes `worktrees/NAME`
    worktrees_in_home: str = ""  # the folder of the user's in which it makes `worktrees/ID/REPOSITORY`
    logs_history: bool = False  # its transcript has every item of the history, and the settings of each turn

    # What its requests show
    user_agent: str = ""  # the start of that header, in lower case
    session_header: str = ""
    uncached_line: str = ""  # the start of a prompt's line that varies, and that the provider's cache does not see
    subagent_headers: tuple[str, str] | None = None  # one that only a subagent sends, and the one with its id
    # If it retries a 402: the status and the error type that stop it, and a header whose text it then shows
    stops_at: tuple[int, str, str] | None = None

    # How a fix words its settings
    instructions: str = "in its instructions"
    own_instructions: str = "your own instructions"  # what its user can add to the system prompt
    compact: str = "its command to compact"
    trim_prompt: str = "Shorten the system prompt and the tool definitions"
    longer_cache: str = ""  # how to keep the cache for an hour
    cache_fixes: Mapping[str, str] = MappingProxyType({})  # by the cause of a re-read, where it has a fix of its own
    how_to_record: str = ""

    # What its user can set
    settings_file: str = ""
    settings: Mapping[str, Setting] = MappingProxyType({})  # by the name of a change
    keeps_latest: bool = False  # a compaction keeps the opening reminders and the latest exchange
    release: str = ""  # the one on which these were checked

    @property
    def record_requests(self) -> str:
        """The remedy for a record that lacks prompts."""
        wrap = f"spinwatch wrap -- {self.command}" if self.command else "spinwatch wrap"
        return self.how_to_record or f"To record the requests, start it with `{wrap}`."

    @property
    def check(self) -> str:
        """What its user can put between an answer and its reader."""
        return "a guard" if self.owns_code else "a Stop hook"

    @property
    def cannot_change(self) -> str:
        return f"This is {self.name}'s own doing, and you cannot change it."

    def in_code(self, fix: str) -> str:
        """Give a fix that changes the agent's source only to those who own it."""
        return fix if self.owns_code else self.cannot_change

    def session_folders(self) -> list[Path]:
        """Return the folders of its sessions that exist on this machine."""
        found = [sorted(each.outer.glob(each.within)) if each.within else [each.outer] for each in self.sessions]
        return list(filter(os.path.isdir, dict.fromkeys(path for paths in found for path in paths)))


def _in_editors(extension: str) -> tuple[Folder, ...]:
    """Say where VS Code and its forks keep an extension's tasks: on Linux, macOS, Windows and a remote host."""
    tasks = f"User/globalStorage/{extension}/tasks"
    return (
        Folder("XDG_CONFIG_HOME", ".config", f"*/{tasks}"),
        Folder("", "Library/Application Support", f"*/{tasks}"),
        Folder("APPDATA", "AppData/Roaming", f"*/{tasks}"),
        Folder("", "", f".*-server*/data/{tasks}"),
    )


# The user's own agent, recorded by the spinwatch package, whose functions a fix may name
PYTHON = Program(owns_code=True, how_to_record="Call the model through a client that `import spinwatch.auto` records.")
# The user's own agent, in another language or recorded by something else
OTHER_SENDER = Program(
    "messages",  # a bare list of them, which their own code saved
    owns_code=True,
    how_to_record="Turn on message capture in the instrumentation, or start the agent with `spinwatch wrap`.",
)

# The guard that Claude Code and Codex run when the model wants to end its turn, and how to end a loop that it causes
STOP_HOOK = "Stop"
STOP_HOOK_FIX = (
    "Check that what the Stop hook asks for can be done. If it exits with 0 when stop_hook_active is true in its "
    "input, the loop ends, but the second answer goes out unchecked."
)

_CACHING_OFF = "Unset `DISABLE_PROMPT_CACHING`, and check that no proxy drops Claude Code's cache markers."
CLAUDE_CODE = Program(
    "claude-code",
    "Claude Code",
    "claude",
    sessions=(
        Folder("CLAUDE_CONFIG_DIR", ".claude", "projects"),
        Folder("CLAUDE_CONFIG_DIR", Folder("XDG_CONFIG_HOME", ".config", "claude"), "projects"),
    ),
    worktrees_in_project=".claude",
    user_agent="claude-cli",
    session_header="x-claude-code-session-id",
    uncached_line="x-anthropic-billing-header:",
    subagent_headers=("x-claude-code-agent-id", "x-claude-code-agent-id"),
    instructions="in CLAUDE.md",
    own_instructions="`--append-system-prompt`, `--system-prompt` and the output style",
    compact="/compact",
    trim_prompt="Run /context to see what fills the window, and trim CLAUDE.md, skills and MCP servers",
    longer_cache="Set `ENABLE_PROMPT_CACHING_1H=1`",
    settings_file="~/.claude/settings.json",
    settings={
        "compact_at": Setting(
            ("autoCompactWindow",),
            least=67_000,
            offset=33_000,  # it keeps room for the summary
            beaten_by=(
                "CLAUDE_CODE_AUTO_COMPACT_WINDOW",
                "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE",
                "DISABLE_AUTO_COMPACT",
                "DISABLE_COMPACT",
                "autoCompactEnabled",
            ),
        ),
        "cache_ttl": Setting(
            ("promptCacheTtl", "subagentPromptCacheTtl"),
            beaten_by=(
                "CLAUDE_CODE_PROMPT_CACHE_TTL",
                "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL",
                "FORCE_PROMPT_CACHING_5M",
            ),
        ),
    },
    keeps_latest=True,
    release="2.1.358",
    cache_fixes={
        "tool_set": "Have tools loaded when a session starts: connect MCP servers first, and set "
        "`ENABLE_TOOL_SEARCH=false` if most sessions load the same few tools. This concerns {subject}.",
        "resumed": "Keep one Claude Code process open instead of resuming for each prompt (a script can feed one with "
        "`--input-format stream-json`), and run /compact before you leave a long session.",
        "prefix_varies": "Start scripted sessions with `--exclude-dynamic-system-prompt-sections`, and keep what "
        "varies out of `--append-system-prompt`.",
        "not_enabled": _CACHING_OFF,
        "history": _CACHING_OFF,
    },
)
CODEX = Program(
    "codex",
    "Codex",
    "codex",
    sessions=(Folder("CODEX_HOME", ".codex", "sessions"), Folder("CODEX_HOME", ".codex", "archived_sessions")),
    worktrees_in_home=".codex",
    logs_history=True,
    user_agent="codex",
    session_header="session-id",
    subagent_headers=("x-codex-parent-thread-id", "thread-id"),
    stops_at=(429, "usage_limit_reached", "x-codex-promo-message"),
    instructions="in AGENTS.md",
    compact="/compact",
    trim_prompt="Trim AGENTS.md and the MCP servers in config.toml",
    settings_file="~/.codex/config.toml",
    settings={
        "compact_at": Setting(("model_auto_compact_token_limit",)),
        "cap_results": Setting(("tool_output_token_limit",)),
    },
    release="0.177.3",
)
_CLINE_DATA = Folder("CLINE_DATA_DIR", Folder("CLINE_DIR", ".cline", "data"))
PROGRAMS = (
    CLAUDE_CODE,
    CODEX,
    Program(
        "gemini-cli",
        "Gemini CLI",
        "gemini",
        sessions=(Folder("GEMINI_CLI_HOME", "", ".gemini/tmp"),),
        user_agent="geminicli",
        instructions="in GEMINI.md",
        compact="/compress",
    ),
    Program(
        "opencode",
        "OpenCode",
        "opencode",
        sessions=(Folder("XDG_DATA_HOME", ".local/share", "opencode"),),
        user_agent="opencode",
        session_header="x-parent-session-id",
        subagent_headers=("x-parent-session-id", "x-session-id"),
        instructions="in AGENTS.md",
        compact="/compact",
    ),
    Program("aider", "aider"),
    Program(
        "cline",
        "Cline",
        sessions=(
            Folder("CLINE_SESSION_DATA_DIR", _CLINE_DATA._replace(within="sessions")),
            _CLINE_DATA._replace(within="tasks"),
            *_in_editors("saoudrizwan.claude-dev"),
        ),
        instructions="in .clinerules",
        compact="/compact",
    ),
    Program(
        "copilot",
        "Copilot",
        sessions=(Folder("COPILOT_HOME", ".copilot", "session-state"),),
        instructions="in AGENTS.md",
        compact="/compact",
    ),
    Program("goose", "goose"),
    Program(
        "openhands",
        "OpenHands",
        sessions=(
            Folder("OPENHANDS_CONVERSATIONS_DIR", Folder("OPENHANDS_PERSISTENCE_DIR", ".openhands", "conversations")),
        ),
        compact="/condense",
    ),
    Program(
        "pi",
        "pi",
        sessions=(Folder("PI_CODING_AGENT_SESSION_DIR", Folder("PI_CODING_AGENT_DIR", ".pi/agent", "sessions")),),
        instructions="in AGENTS.md",
        compact="/compact",
    ),
    Program("qwen-code", "Qwen Code"),
    Program(
        "roo-code",
        "Roo Code",
        sessions=(Folder("", ".vscode-mock", "global-storage/tasks"), *_in_editors("rooveterinaryinc.roo-cline")),
        instructions="in AGENTS.md",
    ),
    Program("swe-agent", "SWE-agent"),
)


def named(service: str) -> Program | None:
    """Find the program whose spans or transcripts carry this service name, such as `codex_exec`."""
    name = re.sub(r"[\s_]", "-", service.lower()) + "-"
    return next((program for program in (*PROGRAMS, OTHER_SENDER) if name.startswith(program.id + "-")), None)


@lru_cache(maxsize=1024)
def of_sender(scope: str, service: str) -> Program:
    if scope == SCOPE:
        return PYTHON
    return named(service) or (Program(name=service) if scope == TRANSCRIPT_SCOPE else OTHER_SENDER)


def by_user_agent(header: str) -> Program | None:
    return next((each for each in PROGRAMS if each.user_agent and header.lower().startswith(each.user_agent)), None)
