import json
import re
import signal
import socket
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import IncompleteRead
from pathlib import Path

import jsonschema
import pytest

from slgan_mt import Tagger
from slgan_mt.serving import guard, server
from slgan_mt.serving.batching import LONG_TEXT, SHORTEST

from launch import start
from servers import Client, Gate, reply_to, serving, until
from taggers import HARD_TEXTS, MODEL, SAVED, assert_same_spans

TEXT, LONG = "小王明天去杭州。", "他们在西湖边散步。" * (LONG_TEXT // 9 + 1)
BODY, TOKEN = {"texts": [TEXT]}, "a-token:of-some-length"


@pytest.fixture(scope="module")
def tagger():
    return Tagger.from_pretrained(MODEL, "cpu", "fp32")


@pytest.fixture(scope="module")
def client(tagger):
    with serving(tagger, max_body=100_000) as client:
        yield client


def assert_same(results, expected):
    for result, other in zip(results, expected, strict=True):
        assert result.keys() == other.keys()
        assert (result["text"], result["sentences"]) == (other["text"], other["sentences"])
        assert_same_spans(result, other)


def test_concurrent_clients_get_what_predict_writes(client, slgan, tmp_path):
    texts = [*HARD_TEXTS, LONG, TEXT]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    slgan("predict", MODEL, tmp_path / "in.jsonl", "--output", tmp_path / "out.jsonl", "--precision", "fp32")
    expected = list(map(json.loads, (tmp_path / "out.jsonl").read_bytes().splitlines()))
    with ThreadPoolExecutor(16) as pool:
        assert_same([result for (result,) in pool.map(client.tag, texts)], expected)
    assert_same(client.tag(*texts), expected)
    assert client.tag() == []


def test_given_words_are_kept_and_the_answer_fits_the_schema(client):
    reply, schema = client("/tag", {"texts": [["小", "王明天"], TEXT]}), client("/openapi.json").body
    assert [word["text"] for word in reply.body["results"][0]["words"]] == ["小", "王明天"]
    answer = schema["paths"]["/tag"]["post"]["responses"]["200"]["content"]["application/json"]["schema"]
    jsonschema.validate(reply.body, answer | {"components": schema["components"]})
    assert client("/docs").status == 404


def test_waiting_requests_share_a_batch_and_a_bad_one_fails_alone(tagger):
    with serving(tagger, gate := Gate(tagger, "first")) as client:
        first, texts = gate.block(client), [TEXT, ["a", " b"], "下雨了。"]
        waiting = [client.send("/tag", {"texts": [text]}) for text in texts]
        client.wait_until_queued(4 * SHORTEST)
        gate.opened.set()
        replies = list(map(reply_to, [first, *waiting]))
    assert len(gate.batches[1]) == 3 and [reply.status for reply in replies] == [200, 200, 422, 200]
    assert "no whitespace" in replies[2].body["detail"]
    assert_same(replies[1].body["results"] + replies[3].body["results"], tagger(texts[::2]))


def test_a_long_text_holds_up_no_short_one_and_takes_none_of_its_room(tagger):
    with serving(tagger, gate := Gate(tagger, LONG), max_queue=len(LONG)) as client:
        long = gate.block(client)
        assert_same(client.tag(TEXT), tagger([TEXT]))
        gate.opened.set()
        assert reply_to(long).status == 200


def test_a_request_of_many_texts_takes_turns_with_a_later_one(tagger):
    many = [f"第{number}行" for number in range(500)]
    with serving(tagger, gate := Gate(tagger, many[0])) as client:
        large = client.send("/tag", {"texts": many})
        assert gate.reached.wait(60)
        small = client.send("/tag", BODY)
        client.wait_until_queued(501 * SHORTEST)
        gate.opened.set()
        assert [result["text"] for result in reply_to(large).body["results"]] == many
        assert reply_to(small).status == 200
    assert TEXT in gate.batches[1] and len(gate.batches) > 3


def test_a_full_queue_refuses_at_once_and_a_client_that_leaves_frees_its_room(tagger):
    with serving(tagger, gate := Gate(tagger, "first"), max_queue=2 * SHORTEST) as client:
        first, leaving = gate.block(client), client.send("/tag", {"texts": ["never tagged"]})
        client.wait_until_queued(2 * SHORTEST)
        busy, too_large = client("/tag", BODY), client("/tag", {"texts": [""] * 3})
        assert (busy.status, busy.headers["Retry-After"]) == (503, "1")
        assert too_large.status == 413 and "--max-queue" in too_large.body["detail"]
        leaving.close()
        client.wait_until_queued(SHORTEST)
        gate.opened.set()
        assert reply_to(first).status == client("/tag", BODY).status == 200
    assert gate.batches == [["first"], [TEXT]]


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b'{"texts": [', {}, 400, "not JSON"),
        (b'{"texts": ["\xff"]}', {}, 400, "parsing the body"),
        (b"[" * 90_000, {}, 400, "parsing the body|not JSON"),
        (b"", {}, 422, "body: Field required"),
        (b'["a"]', {}, 422, "body: .*dictionary"),
        ({"text": "a"}, {}, 422, "texts: Field required"),
        ({"texts": "a"}, {}, 422, "texts: .*list"),
        ({"texts": ["a", 7]}, {}, 422, "texts.1: A text is a string"),
        ({"texts": [["e", "\u0301"]]}, {}, 422, "inside a character"),
        ({"texts": [["\ud83d "]]}, {}, 422, "no whitespace"),
        ({"texts": [], "\ud83d": 1}, {}, 422, "."),
        ({"texts": [], "tasks": []}, {}, 422, "tasks: Extra"),
        (BODY, {"Content_Type": "text/plain"}, 422, "application/json"),
        (b"", {"Content_Length": "100001"}, 413, "100000 bytes"),  # refused before any of it is sent
        (iter([b" " * 60_000] * 2), {}, 413, "100000 bytes"),
    ],
    ids=lambda value: ascii(value)[:30] if isinstance(value, bytes | dict | int | str) else "chunks",
)
def test_bad_input_is_refused_with_its_cause(client, body, headers, status, cause):
    reply = client("/tag", body, **headers)
    assert reply.status == status and re.search(cause, reply.body["detail"]), reply.body
    assert client("/tag", BODY).status == 200


def test_stalled_clients_are_limited_in_number_and_in_time(client, monkeypatch):
    monkeypatch.setattr(guard, "MOST_REQUESTS", 1)
    with monkeypatch.context() as patch:
        patch.setattr(guard, "BODY_SECONDS", 0.01)
        assert client("/tag", b"{", Content_Length="9").status == 408
    stalled = client.send("/tag", b"{", Content_Length="9")
    until(lambda: client("/tag", BODY).status == 503)
    assert client("/health").status == 200
    stalled.close()
    until(lambda: client("/tag", BODY).status == 200)


def test_a_client_that_never_reads_does_not_keep_the_server_from_stopping(tagger, monkeypatch):
    monkeypatch.setattr(server, "UNREAD_SECONDS", 0.5)
    padded = [tagger(TEXT) | {"text": " " * 20_000_000}]  # more than the sockets' buffers hold
    with serving(tagger, lambda texts: padded) as client:
        unread = client.send("/tag", BODY)
        response = unread.getresponse()
    with closing(unread), pytest.raises((ConnectionError, IncompleteRead)):
        response.read()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Origin": "https://proxy.example", "Sec_Fetch_Site": "same-origin"}, 200),
        ({"Host": "rebound.example", "Sec_Fetch_Site": "same-origin"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:10"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
    ],
    ids=str,
)
def test_other_sites_cannot_use_a_server_on_loopback(client, headers, status):
    assert client("/tag", BODY, **headers).status == client("/", b"text=a", **headers).status == status


def test_a_token_is_needed_for_all_but_the_health(tagger):
    bearer, basic = f"Bearer {TOKEN}", f"Basic {b64encode(f'anyone:{TOKEN}'.encode()).decode()}"
    with serving(tagger, token=TOKEN) as client:
        for right in (bearer, basic):
            assert client("/tag", BODY, Authorization=right, Host="tagger.example").status == 200
        for wrong in ("", "Bearer", bearer[:-1], bearer + "é", TOKEN, "Basic é", f"Basic {TOKEN}"):
            assert client("/tag", BODY, Authorization=wrong).status == 401
        assert [client(path).status for path in ("/", "/openapi.json", "/health")] == [401, 401, 200]
        assert client("/").headers["WWW-Authenticate"].startswith("Basic")
        assert client("/tag", BODY, Authorization=basic, Sec_Fetch_Site="cross-site").status == 403
        assert client("/openapi.json", Authorization=bearer).body["security"]


def test_the_address_is_checked_before_the_model_loads(slgan, monkeypatch):
    monkeypatch.delenv("SLGAN_TOKEN", raising=False)
    assert "needs a token" in slgan("serve", "nowhere", "--host", "0.0.0.0", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in slgan("serve", "nowhere", "--port", taken.getsockname()[1], status=2)
    for weak in ("", "short"):
        monkeypatch.setenv("SLGAN_TOKEN", weak)
        assert "at least 16" in slgan("serve", "nowhere", status=2)


def test_a_failure_is_logged_without_the_text(tagger, capfd, caplog):
    def fail_on_secrets(texts):
        return [{TEXT: tagger(TEXT)}[text] for text in texts]

    with serving(tagger, fail_on_secrets) as client:
        assert client("/tag", {"texts": [text := "confidential"]}).status == 500
        assert client("/tag", BODY).status == 200
    log = "".join(capfd.readouterr()) + caplog.text
    assert "KeyError" in log and "fail_on_secrets" in log and text not in log


def test_the_command_serves_an_export_without_torch_logs_no_text_and_finishes_on_sigterm(tmp_path):
    pytest.importorskip("onnxruntime")
    (tmp_path / "words.tsv").write_text("王明天\n", encoding="utf-8")
    command = ["serve", SAVED / "format1_int8", "--port", 0, "--dictionary", tmp_path / "words.tsv"]
    with start(sys.executable, "-c", "from slgan_mt.cli import console; console()", *command) as process:
        try:
            client = Client(int(re.fullmatch(r"Serving on http://127.0.0.1:(\d+)\n", process.stdout.readline())[1]))
            assert "王明天" in [word["text"] for word in client.tag(TEXT)[0]["words"]]
            assert client("/?text=secret").status == 200 and client("/tag", {"texts": [["secret "]]}).status == 422
            assert "libtorch" not in Path(f"/proc/{process.pid}/maps").read_text()
            # A request whose body has yet to arrive is under way for as long as this test likes.
            body = json.dumps({"texts": [LONG]}).encode()
            under_way = client.send("/tag", body[:9], Content_Length=str(len(body)))
            assert client("/health").status == 200
            process.send_signal(signal.SIGTERM)
            until(lambda: not accepts(client.port))
            under_way.send(body[9:])
            assert reply_to(under_way).body["results"][0]["text"] == LONG
            assert (process.stdout.read(), process.wait(60)) == ("", 0)
        finally:
            process.kill()


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
