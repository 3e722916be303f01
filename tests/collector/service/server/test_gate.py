import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import grpc
import pytest
import urllib3
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from spinwatch_collector.service import running
from spinwatch_collector.service.config import Config
from spinwatch_collector.service.operations import every_operation
from spinwatch_collector.service.operations.status import collector_status
from spinwatch_collector.service.operations.upkeep import settle
from spinwatch_collector.service.remote import Remote
from spinwatch_collector.service.server.gate import may_send
from spinwatch_queries.errors import UserError
from tests.dashboard import browsing
from tests.harness import Server, spinwatch
from tests.samples import send, spiral

SECRETS = {"SPINWATCH_SENDER_TOKEN": "for-sending", "SPINWATCH_TOKEN": "for-reading", "SPINWATCH_PASSWORD": "sésame"}


@pytest.fixture(scope="module")
def open_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("open"), env={"SPINWATCH_ALLOWED_HOSTS": '["proxy.test"]'}) as server:
        yield server


@pytest.fixture(scope="module")
def locked_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("locked"), env=SECRETS) as server:
        yield server


def status(url, **headers):
    return urllib3.request("GET", url, headers=headers, retries=False).status


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def opens_socket(server, **options):
    try:
        with connect(server.dashboard_url.replace("http", "ws") + "/_stcore/stream", proxy=None, **options):
            return True
    except InvalidStatus:
        return False


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, 200),
        ({"host": "localhost:9"}, 200),
        ({"host": "[::1]:9"}, 200),
        ({"host": "proxy.test", "origin": "https://proxy.test"}, 200),
        ({"host": "rebound.test"}, 403),
        ({"host": "127.0.0.1.rebound.test"}, 403),
        ({"origin": "https://site.test"}, 403),
        ({"origin": "http://127.0.0.1:9"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_a_web_page_cannot_drive_either_port(open_server, headers, expected):
    assert status(f"{open_server.otlp_url}/metrics", **headers) == expected
    assert status(open_server.dashboard_url, **headers, **open_server.cookie) == expected


def test_another_site_cannot_open_the_dashboards_socket(open_server):
    signed_in = {"additional_headers": open_server.cookie}
    assert opens_socket(open_server, origin=open_server.dashboard_url, **signed_in)
    assert not opens_socket(open_server, origin="http://localhost:9", **signed_in)


@pytest.mark.parametrize("headers", [{}, bearer(""), bearer("wrong")])
def test_with_no_credentials_set_only_sending_health_and_metrics_are_open(open_server, headers):
    url = open_server.otlp_url
    assert send(url, spiral(), headers).status == status(f"{url}/healthz") == status(f"{url}/metrics") == 200
    routes = [("POST", "keys"), ("GET", "keys"), ("GET", "keys/a"), ("DELETE", "keys/a"), ("GET", "v1/../keys")]
    for method, path in [*routes, *(("POST", f"api/{name}") for name in every_operation())]:
        assert urllib3.request(method, f"{url}/{path}", json={}, headers=headers).status == 401, path
    assert status(f"{url}/keys", **open_server.authorization) == 200


def test_with_no_password_set_every_route_of_the_dashboard_needs_the_link(open_server):
    name = open_server.cookie["cookie"].partition("=")[0]
    for path in ("", "?token=", "?token=wrong", "runs", "media/a.csv", "static/js", "favicon.png", "_stcore/health"):
        for headers in ({}, {"cookie": f"{name}="}, {"cookie": f"{name}=wrong"}):
            assert status(f"{open_server.dashboard_url}/{path}", **headers) == 401, path
    assert not opens_socket(open_server)


def test_the_same_users_command_finds_the_secret_from_the_url_alone(open_server, tmp_path):
    url = open_server.otlp_url.replace("127.0.0.1", "localhost")
    done = spinwatch("keys", "list", "--url", url, env={"HOME": tmp_path, "SPINWATCH_TOKEN": "of-another-collector"})
    assert done.returncode == 0 and "No keys yet" in done.stdout
    assert (open_server.data / "collector.json").stat().st_mode & 0o077 == 0


def test_a_program_that_copies_the_hint_is_not_given_the_secret(open_server):
    hint = urllib3.request("GET", f"{open_server.otlp_url}/keys").headers[running.HINT_HEADER]
    heard = []

    class Impostor(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.headers["authorization"])
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(401)
            self.send_header(running.HINT_HEADER, hint)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Impostor) as impostor:
        threading.Thread(target=impostor.handle_request).start()
        Remote(f"http://127.0.0.1:{impostor.server_port}", Config())(settle)
    assert heard == [None]


def test_a_reply_of_another_release_asks_for_a_restart():
    class Older(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Older) as older, pytest.raises(UserError, match="another release"):
        threading.Thread(target=older.handle_request).start()
        Remote(f"http://127.0.0.1:{older.server_port}", Config())(collector_status)


def test_the_file_of_a_collector_that_died_or_of_another_one_is_not_believed(tmp_path):
    own, file = running.Running("http://127.0.0.1:9"), tmp_path / "a b.json"
    with running.announcing(own, file):
        assert running.follow(own.hint(file)) == own
        assert running.follow(running.Running(own.url).hint(file)) is None
        left = file.read_bytes()
    file.write_bytes(left)
    assert running.follow(own.hint(file)) is None


def test_the_printed_link_signs_a_browser_in_for_good(tmp_path, page):
    server = Server(tmp_path, env={"SPINWATCH_TOKEN": "for-reading"})
    with server:
        page.goto(f"{server.dashboard_url}/runs")
        assert "Sign in to spinwatch" in page.inner_text("body")
        page.goto(server.sign_in_url)
        browsing.settle(page)
        assert "token" not in page.url
        earlier = urlsplit(server.sign_in_url).query
    with server:
        assert status(f"{server.dashboard_url}/?{earlier}") == 401
        page.goto(f"{server.dashboard_url}/runs")
        browsing.settle(page)


def test_listening_beyond_loopback_needs_credentials(tmp_path):
    done = spinwatch("up", "--data", tmp_path, "--host", "0.0.0.0")
    assert done.returncode == 2
    assert "SPINWATCH_TOKEN and SPINWATCH_PASSWORD" in done.stderr


def test_a_sender_can_send_but_not_read(locked_server):
    url = locked_server.otlp_url
    assert [send(url, spiral(), bearer(token)).status for token in ("wrong", "for-sending")] == [401, 200]
    for path in ("metrics", "api/latest_runs", "v1/../api/latest_runs"):
        assert status(f"{url}/{path}") == 401
        assert status(f"{url}/{path}", **bearer("for-sending")) == 403
    assert status(f"{url}/healthz") == 200
    assert "SPINWATCH_TOKEN" in spinwatch("runs", "--url", url).stderr
    assert len(locked_server.runs()) == 1


def test_an_empty_sender_token_admits_nobody():
    assert not may_send(Config(token="for-reading", sender_token=""), "Bearer")


def test_grpc_needs_the_token_too(locked_server):
    with grpc.insecure_channel(f"127.0.0.1:{locked_server.grpc_port}") as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        assert export(b"", metadata=list(bearer("for-sending").items())) == b""
        with pytest.raises(grpc.RpcError) as refusal:
            export(b"")
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_the_dashboard_opens_only_with_its_password(locked_server, browser):
    assert status(locked_server.dashboard_url) == 401
    assert status(locked_server.dashboard_url, **urllib3.make_headers(basic_auth="me:for-reading")) == 401
    assert not opens_socket(locked_server)
    assert send(locked_server.otlp_url, spiral(), bearer("for-sending")).status == 200
    locked_server.call("settle")
    with browser.new_context(http_credentials={"username": "me", "password": "sésame"}) as context:
        page = context.new_page()
        page.goto(locked_server.dashboard_url)
        page.get_by_text("research").first.wait_for(timeout=60_000)
        [cookie] = [cookie["value"] for cookie in context.cookies() if cookie["name"] == "spinwatch"]
    assert opens_socket(locked_server, additional_headers={"cookie": f"spinwatch={cookie}"})
