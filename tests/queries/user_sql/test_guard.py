"""Every escape names only a scratch file, or a server that the test itself runs on loopback."""

import socket
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spinwatch_queries import sql_files
from spinwatch_queries.user_sql import reader, views
from spinwatch_queries.user_sql.functions import CATEGORIES, EXCLUDED, EXTRAS, Function, Functions
from spinwatch_queries.user_sql.mistakes import QueryError
from tests.queries.user_sql.queries import ESCAPES, HONEST


@pytest.fixture(scope="module")
def session(engine):
    with closing(reader.Reader(engine)) as session:
        yield session


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "secret.txt").write_text("hunter2")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield {"FILE": tmp_path / "secret.txt", "OUT": tmp_path / "out", "PORT": listener.getsockname()[1]}
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert [path.name for path in tmp_path.iterdir()] == ["secret.txt"]


@pytest.mark.parametrize(("query", "reason"), ESCAPES)
def test_an_escape_is_refused_by_the_guard_itself(session, scratch, query, reason):
    for name, value in scratch.items():
        query = query.replace(f"<{name}>", str(value))
    with pytest.raises(QueryError, match=reason):
        session.check(query)


@pytest.mark.parametrize(("query", "rows"), HONEST)
def test_ordinary_sql_runs(session, query, rows):
    assert session.fetch(session.check(query), 10).rows == rows


def test_every_column_can_be_selected_by_name(engine):
    for view, columns in views.schema(engine).items():
        names = [column.name for column in columns]
        result = reader.run(engine, f"SELECT {', '.join(f'{name} AS {name}_' for name in names)} FROM {view}")
        assert len(result.columns) == len(names) > 5


@pytest.fixture(scope="module")
def listed(engine):
    return engine.rows(Function, sql_files.load("spinwatch_queries.user_sql", "functions"))


def test_each_function_is_judged_by_its_own_category_under_all_its_names(listed):
    functions = Functions(listed)
    allowed = {function.meaning for function in listed if function.category in CATEGORIES} - EXCLUDED | EXTRAS
    assert len(allowed) > 1000
    assert [function for function in listed if functions.allows(function.name) != (function.meaning in allowed)] == []


def test_every_function_that_takes_a_function_is_known_to(engine, listed):
    functions = Functions(listed)
    higher_order = engine.column("SELECT name FROM system.functions WHERE higher_order")
    assert "arrayMap" in higher_order
    assert [name for name in higher_order if not functions.takes_function(name)] == []


def test_no_allowed_function_reads_tables_files_or_dictionaries(engine, listed):
    functions = Functions(listed)
    suspects = engine.column(
        "SELECT name FROM system.functions WHERE match(name, '^(dict|ai[A-Z]|joinGet|file|sleep|get[A-Z]|catboost)')"
    )
    assert len(suspects) > 40
    assert [name for name in suspects if functions.allows(name)] == []


@settings(derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(
    st.lists(
        st.sampled_from([*"'\"`\\%{}();\n\t\x00é", "--", "/*", " SETTINGS a = 1", "{a:String}", "%(a)s", "now()", "$$"])
    ).map("".join)
)
def test_a_literal_comes_back_as_it_was_written(session, text):
    literal = text.replace("\\", "\\\\").replace("'", "\\'")
    assert session.fetch(session.check(f"SELECT '{literal}' AS text, 7 % 4"), 1).rows == [[text, 3]]
