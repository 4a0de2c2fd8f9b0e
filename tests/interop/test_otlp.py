"""Exported spans, read with OpenTelemetry's own protobuf definitions."""

import base64
import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "00f067aa0ba902b7"


def with_base64_ids(fields):
    """OTLP writes ids in hex, which is where it departs from protobuf's JSON mapping."""
    for key in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
        fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
    return fields


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.posts.append((self.path, self.headers, body))
        self.send_response(status)
        self.end_headers()
        if status == 200:
            self.server.has_post.set()


@pytest.fixture
def collector():
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.posts, server.statuses, server.has_post = [], [503], threading.Event()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def attributes(holder):
    return {it.key: it.value.string_value for it in holder.attributes}


def test_spans_follow_the_conventions_and_outlast_a_busy_collector(sandbox, collector):
    sandbox.install("probe")
    settings = sandbox.root / "home/.config/bx-mcp/bx-mcp.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text(f'otlp_endpoint = "http://127.0.0.1:{collector.server_port}/otlp/"')
    env = {"OTEL_EXPORTER_OTLP_HEADERS": "X-Team=red%20a+b=", "OTEL_SERVICE_NAME": "tools"}
    command = [sandbox.binary, "start", "--stdio", "--type", "test"]
    began = time.time_ns()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=sandbox.env | env, stdin=pipe, stdout=pipe) as server:

        def call(number, name, arguments, flags=None):
            params = {"name": name, "arguments": arguments}
            if flags:
                params["_meta"] = {"traceparent": f"00-{TRACE}-{PARENT}-{flags}"}
            request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()
            server.stdout.readline()

        call(1, "echo", {"text": "private"}, flags="01")
        assert collector.has_post.wait(60)
        call(2, "echo", {"text": "not sampled"}, flags="00")
        call(3, "scribble", {"path": "no/such"})
        call(4, "made_up", {})

    spans = []
    for path, headers, body in collector.posts:
        assert (path, headers["X-Team"]) == ("/otlp/v1/traces", "red a+b=")
        assert headers["Content-Type"] == "application/json"
        assert b"private" not in body
        fields = json.loads(body, object_hook=with_base64_ids)
        (resource,) = ParseDict(fields, ExportTraceServiceRequest()).resource_spans
        assert attributes(resource.resource)["service.name"] == "tools"
        spans += resource.scope_spans[0].spans

    names = ["tools/call echo", "tools/call scribble", "tools/call"]
    assert [span.name for span in spans] == names
    echo, scribble, _ = spans
    assert (echo.trace_id.hex(), echo.parent_span_id.hex()) == (TRACE, PARENT)
    assert (echo.kind, echo.status.code) == (Span.SPAN_KIND_SERVER, Status.STATUS_CODE_UNSET)
    assert began < echo.start_time_unix_nano < echo.end_time_unix_nano < time.time_ns()
    assert attributes(echo) == {
        "mcp.method.name": "tools/call",
        "gen_ai.tool.name": "echo",
        "gen_ai.operation.name": "execute_tool",
        "mcp.protocol.version": "2025-11-25",
        "jsonrpc.request.id": "1",
        "user.name": "local",
        "bx_mcp.plugin": "probe",
        "bx_mcp.outcome": "ok",
    }
    assert (len(scribble.trace_id), len(scribble.span_id), scribble.parent_span_id) == (16, 8, b"")
    assert attributes(scribble)["error.type"] == "tool_error"
    assert scribble.status.code == Status.STATUS_CODE_ERROR
    assert "No such file" in scribble.status.message
