"""What is deleted leaves the disk and stays deleted, and an erased user leaves only amounts."""

import json
import shutil
import threading
import zipfile

import pytest

from spinwatch_collector.cli.loading import Loading
from spinwatch_collector.service.analyser import Analyser
from spinwatch_collector.service.config import Config
from spinwatch_collector.service.operations import backup
from spinwatch_collector.service.operations.deleting import delete_runs, erase_user
from spinwatch_collector.service.operations.upkeep import reanalyse_runs, reprice_calls
from spinwatch_collector.service.services import Services
from spinwatch_collector.service.watching import Watcher
from spinwatch_queries.alerts import evaluator
from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.alerts.states import advance
from spinwatch_queries.errors import UserError
from spinwatch_queries.store import deleting, marks, upkeep
from spinwatch_queries.user_sql.reader import Reader
from tests.collector.cli.test_upkeep_commands import add
from tests.collector.inputs.files.logs import ClaudeLog
from tests.harness import Server, spinwatch
from tests.queries.run.test_copies import session
from tests.samples import run_id, send, spiral

PRIVATE = "qzv81kxw0plm3"
USER = "ada+1@wq7zx.test"
SPEND = """
    SELECT agent, model, spent_at, sum(calls), sum(input_tokens), round(sum(cost_usd), 9)
    FROM spend GROUP BY ALL ORDER BY ALL
"""


@pytest.fixture
def services(store, tmp_path):
    with Analyser(store, Config().analysis) as analyser:
        yield Services(store, Config(), analyser, tmp_path)


@pytest.fixture
def call(services):
    return lambda function, **arguments: function(services, **arguments)


def of_user(number, user=USER, passage=PRIVATE):
    request = spiral(number, passage=passage)
    spans = request["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans[0]["attributes"] += [{"key": key, "value": {"stringValue": user}} for key in ("user.id", "session.id")]
    return request


def everything(store):
    return b"".join(store.lines(f"SELECT * FROM {table}") for table in upkeep.sorting_keys(store)).decode()


def listed(store):
    return store.column("SELECT run_id FROM runs ORDER BY run_id")


def files_with(folder, *texts):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return [file for file in files if any(text.encode() in file.read_bytes() for text in texts)]


def alert(store, name, **fields):
    store.insert("alert_rows", [{"rule": "rule", "alert_id": name, **fields}])


def test_deleting_a_run_takes_its_content_marks_and_alerts_and_nothing_else(store, call):
    add(store, spiral(1))
    add(store, spiral(2, passage=PRIVATE))
    marks.set_mark(store, run_id(2), "3", "quote", "wrong")
    call(reanalyse_runs)
    [finding] = store.column("SELECT DISTINCT summary FROM findings")
    alert(store, "own", run_id=run_id(2))
    alert(store, "grouped", summary=finding)
    alert(store, "naming", details=f"worst: {run_id(2)}")
    alert(store, "of another run", run_id=run_id(1), summary=finding)
    alert(store, "unrelated", summary="Spend is high.")
    with pytest.raises(UserError, match="Several runs"):
        call(delete_runs, runs=["0000"])
    assert call(delete_runs, runs=[run_id(2)[:8]]).run_ids == [run_id(2)]
    assert PRIVATE not in everything(store) and everything(store).count(run_id(2)) == 1
    assert listed(store) == [run_id(1)] and store.column("SELECT count() FROM spans") == [7]
    assert store.column("SELECT alert_id FROM alert_rows ORDER BY alert_id") == ["of another run", "unrelated"]


def test_with_no_collector_running_the_text_has_left_the_disk_when_delete_ends(tmp_path):
    file, data = tmp_path / "runs.jsonl", tmp_path / "data"
    file.write_text("\n".join(map(json.dumps, [spiral(1), spiral(2, passage=PRIVATE)])))
    assert spinwatch("import", file, "--data", data).returncode == 0
    part = files_with(data / "clickhouse", PRIVATE)[0].parent
    for leftover in (f"detached/broken_{part.name}", f"tmp_merge_{part.name}"):
        shutil.copytree(part, part.parent / leftover)
    (data / "unsent").mkdir()
    (data / "unsent/killed.jsonl").write_text(json.dumps(spiral(2, passage=PRIVATE)))
    assert spinwatch("delete", run_id(2), "--data", data).stdout == f"Deleted run {run_id(2)}.\n"
    assert files_with(data, PRIVATE) == [] and files_with(data, "saffron")


def test_a_sender_cannot_bring_a_deleted_run_back_but_an_import_can(tmp_path):
    with Server(tmp_path / "data", "--no-dashboard") as server:
        request, both = spiral(passage=PRIVATE), spiral(2)
        send(server.otlp_url, request)
        server.call("delete_runs", runs=[run_id(1)])
        both["resourceSpans"] += request["resourceSpans"]
        assert send(server.otlp_url, both).status == 200
        assert [run["run_id"] for run in server.runs()] == [run_id(2)]
        assert files_with(server.data, PRIVATE) == []
        (tmp_path / "run.json").write_text(json.dumps(request))
        spinwatch("import", tmp_path / "run.json", "--url", server.otlp_url)
        assert [run["llm_calls"] for run in server.runs()] == [3, 3]


def test_a_watched_session_stays_deleted_also_where_it_is_resumed(store, services, call, tmp_path):
    watcher = Watcher(services, [tmp_path])
    log = ClaudeLog().user(PRIVATE).reply("a", PRIVATE)
    log.write(tmp_path / "main.jsonl")
    watcher.look()
    services.analyser.settle()
    call(delete_runs, runs=listed(store))
    resumed = ClaudeLog("resumed", start=log.now)
    resumed.lines = [line | {"sessionId": "resumed"} for line in log.lines]
    resumed.user("Go on").reply("c").write(tmp_path / "resumed.jsonl")
    log.user("Again").reply("b").write(tmp_path / "main.jsonl")
    watcher.look()
    services.analyser.settle()
    assert store.column("SELECT response_id FROM spans WHERE kind = 'llm'") == ["c"]
    assert [run.llm_calls for run in Loading([tmp_path / "main.jsonl"]).into(call)] == [2]


@pytest.mark.parametrize(("turns", "left"), [([0], []), ([0, 1], ["file"])])
def test_a_transcript_goes_with_the_wrapped_run_unless_it_holds_more(store, call, turns, left):
    store.insert(
        "span_rows", [*session("file", turns, "transcript").end().spans, *session("wrap", [0], "gateway").end().spans]
    )
    call(reanalyse_runs)
    assert call(delete_runs, runs=["wrap"]).remaining == left
    assert store.column("SELECT DISTINCT run_id FROM spans") == listed(store) == left


def test_rows_that_were_being_written_during_a_delete_are_removed_later(store, call):
    add(store, spiral(passage=PRIVATE))
    call(reanalyse_runs)
    call(delete_runs, runs=[run_id(1)])
    add(store, spiral(passage=PRIVATE))
    assert deleting.finish(store) and PRIVATE not in everything(store) and not deleting.finish(store)


def saved(call, file):
    with file.open("wb") as output:
        backup.save(call, output)
    return file


def restore(call, file):
    with zipfile.ZipFile(file) as archive:
        backup.restore(call, archive, backup.read_manifest(archive))


def test_an_erased_user_leaves_amounts_that_count_once_whichever_backup_is_restored(store, call, tmp_path):
    for request in (of_user(1), of_user(2), of_user(3, "bob", f"Write to {USER}."), of_user(4, f"x{USER}", "Hi")):
        add(store, request)
    call(reanalyse_runs)
    alert(store, "of the user", details=f"user_id: {USER} · usd: 9")
    alert(store, "keyed by the user", summary="Too dear.", fields=json.dumps({"user_id": USER}))
    spent, before = store.lines(SPEND), saved(call, tmp_path / "before.zip")

    erased = call(erase_user, user=USER)
    assert (erased.run_ids, erased.remaining) == ([run_id(1), run_id(2)], [run_id(3)])
    assert store.lines(SPEND) == spent and PRIVATE not in everything(store)
    assert store.column("SELECT user_id FROM runs ORDER BY user_id") == ["", "", "bob", f"x{USER}"]
    assert store.column("SELECT count() FROM alert_rows") == [0]
    [gaps] = store.column("SELECT DISTINCT blind_spots FROM runs WHERE user_id = ''")
    assert gaps == ["The run was erased, and only its amounts were kept."]
    assert call(reprice_calls) == 0 and call(reanalyse_runs) == 4 and store.lines(SPEND) == spent

    for file in (saved(call, tmp_path / "after.zip"), before, tmp_path / "after.zip"):
        restore(call, file)
        assert store.lines(SPEND) == spent
    assert not deleting.finish(store) and listed(store) == [run_id(number) for number in (1, 2, 3, 4)]


def test_an_alert_that_copied_an_erased_users_text_goes_and_one_about_their_model_stays(store, call):
    for request in (of_user(1), of_user(2, "bob", "Hi")):
        add(store, request)
    call(reanalyse_runs)
    alert(store, "copied", fields=json.dumps({"texts": [f"{PRIVATE[:-2]}…"], "n": 1}))
    alert(store, "copied by an older release", details=f"output: {PRIVATE} · n: 1")
    alert(store, "of a model", fields=json.dumps({"model": "gpt-4o", "user": "bob"}))
    call(erase_user, user=USER)
    assert store.column("SELECT alert_id FROM alert_rows") == ["of a model"]


def test_an_evaluation_under_way_does_not_bring_an_erased_alert_back(store, call, monkeypatch):
    add(store, of_user(1))
    call(reanalyse_runs)
    erasure = threading.Thread(target=call, args=[erase_user], kwargs={"user": USER})

    def advance_during_erasure(*arguments, **options):
        erasure.start()
        erasure.join(5)
        return advance(*arguments, **options)

    monkeypatch.setattr(evaluator, "advance", advance_during_erasure)
    reader = Reader(store)
    evaluator.RuleRunner(store, reader, Rule(name="users", query="SELECT user_id FROM runs"), []).step()
    erasure.join()
    reader.close()
    assert USER not in everything(store)


def test_after_an_erasure_neither_the_folder_nor_a_new_backup_holds_the_user(tmp_path):
    file, data = tmp_path / "runs.jsonl", tmp_path / "data"
    file.write_text("\n".join(map(json.dumps, [of_user(1), spiral(2)])))
    spinwatch("import", file, "--data", data)
    assert files_with(data, "wq7zx") and files_with(data, PRIVATE)
    refused = spinwatch("delete", "--user", USER, "--data", data)
    assert refused.returncode == 2 and "would erase 1 run" in refused.stderr
    done = spinwatch("delete", "--user", USER, "--yes", "--data", data)
    assert "Erased 1 run" in done.stdout and "earlier backups" in done.stdout
    assert files_with(data, "wq7zx", PRIVATE) == []
    spinwatch("backup", tmp_path / "new.zip", "--data", data)
    shutil.unpack_archive(tmp_path / "new.zip", tmp_path / "new")
    assert files_with(tmp_path / "new", "wq7zx", PRIVATE) == [] and files_with(tmp_path / "new", "saffron")
