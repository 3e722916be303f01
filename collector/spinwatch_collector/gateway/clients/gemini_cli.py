"""Gemini CLI obeys the variable, but takes it for a way to log in unless its settings name one."""

from pathlib import Path

from spinwatch_collector.gateway.clients.launch import Launch
from spinwatch_collector.gateway.clients.sdks import GEMINI, PROVIDERS, VERTEX
from spinwatch_collector.gateway.clients.settings import read_env, read_json, table


def redirect(launch: Launch) -> None:
    home, given = launch.folder("GEMINI_CLI_HOME"), launch.given
    project, user = (table(read_json(each / ".gemini/settings.json"), "security", "auth") for each in (Path(), home))
    login = project.get("selectedType") or user.get("selectedType") or (given.get(GEMINI) and "gateway")
    # It loads the nearest of these files, and takes an address from a project's only if it trusts the project.
    files = [folder / name for folder in (Path.cwd(), *Path.cwd().parents, home) for name in (".gemini/.env", ".env")]
    file = next(filter(Path.exists, files), files[-1])
    url = given.get(GEMINI) or read_env(file).get(GEMINI)
    launch.env.pop(GEMINI, None)
    if login == "vertex-ai":
        if not given.get(VERTEX):
            launch.gaps.append(f"Gemini CLI calls Vertex AI. Export its address as {VERTEX}.")
    elif login not in ("gemini-api-key", "gateway"):
        launch.gaps.append("Gemini CLI can be wrapped only with an API key. Choose that in its /auth menu.")
    elif url and not given.get(GEMINI) and file not in files[-2:]:
        launch.gaps.append(f"{file} sets {GEMINI}, which Gemini CLI may load. Export it.")
    else:
        launch.env[GEMINI] = launch.address_for(url or PROVIDERS[GEMINI].url, GEMINI)
