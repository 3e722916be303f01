"""Operations that read runs."""

from spinwatch_collector import extras
from spinwatch_collector.service.services import Services
from spinwatch_queries.errors import UserError
from spinwatch_queries.reads import bill, runs
from spinwatch_queries.reads.run import RunReader
from spinwatch_queries.reads.scope import ReadScope, Selection
from spinwatch_queries.summary import RunSummary
from spinwatch_queries.user_sql import reader


def latest_runs(
    services: Services, limit: int | None, scope: ReadScope | None = None, selection: Selection | None = None
) -> list[RunSummary]:
    return runs.latest_runs(services.store, limit, scope, selection)


def find_run(services: Services, run: str) -> RunSummary:
    return runs.find_run(services.store, run)


def run_context(services: Services, run_id: str) -> list[list[int]]:
    return bill.context_of(services.store, run_id)


def run_as_html(services: Services, run: str, with_text: bool) -> str:
    if lack := extras.lacking("server", "Saving a page"):
        raise UserError(lack)
    from spinwatch_dashboard.run_view import saved  # Streamlit is slow to import, and only this operation needs it.

    summary = runs.find_run(services.store, run)
    return saved.as_html(RunReader(services.store, summary), services.config.analysis, with_text=with_text)


def run_query(services: Services, query: str) -> reader.Result:
    return reader.run(services.store, query)
