"""A file or folder for each program whose files are read. Nothing has to list a new one.

A module says which files are its own with `from_bytes`, `from_line` or `from_document`. Each is given the start of a
file and its path, and returns a `Source` or None. The source's reader is called with a `File` for each of its paths,
and tells a `Conversation` what happened. A reader of long files yields now and then, so that the waiting rows are
handed on, and it may yield rows of its own. A reader that is a class is made once, with the first file, and is called
again whenever the files have grown.
"""

KINDS = (
    "OTLP traces (JSON, JSON Lines or protobuf), a Langfuse export, a session of Claude Code, Codex, Copilot CLI, "
    "Cline, Roo Code, pi, Gemini CLI, OpenCode or OpenHands, an ATIF, SWE-agent or mini-swe-agent trajectory, "
    "or a list of OpenAI messages"
)
