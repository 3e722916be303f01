from spinwatch_collector.inputs.files.reading import Reading
from spinwatch_collector.inputs.files.source import Observer
from spinwatch_collector.inputs.files.survey import survey
from spinwatch_collector.inputs.pricing import Prices

PRICES = Prices()


def priced(rows):
    for row in rows:
        PRICES.apply(row.span)
    return [row.span for row in rows], [text for row in rows for text in row.texts]


def read_files(*paths):
    """The spans and texts that an import would store."""
    sources = survey(paths, Observer()).sources
    return priced([row for source in sources for row in Reading(source, Observer()).rows()])
