"""The two Batch APIs. A batch is worked through when it is first seen to end, and its results come last first."""

import json
import time
import uuid
from datetime import UTC, datetime
from typing import Any

from benchmarks.service.state import Call, Service
from benchmarks.service.wire import Response, error, failure, respond


def route(service: Service, method: str, path: str, content: bytes) -> Response:
    api, words = "anthropic" if path.startswith("/v1/messages") else "openai", path.split("/")
    step = "create" if method == "POST" else "results" if words[-1] in ("results", "content") else "poll"
    if method == "DELETE":
        step = "delete"
    if fault := service.batch_fault(step):
        return Response(200, b"<html>Welcome</html>") if fault == "page in 200" else failure(service, api, fault)
    if method == "POST" and len(content) > service.batch_bytes:
        return error(api, 413, "request_too_large", None, "The batch is too large.")
    if path == "/v1/files":
        name = f"file-{uuid.uuid4().hex}"
        service.files[name] = content[content.index(b'{"custom_id"') : content.rindex(b"\r\n--")]
        return Response(200, {"id": name, "object": "file", "purpose": "batch"})
    if step == "delete" and service.files.pop(words[-1], None) is not None:
        return Response(200, {"id": words[-1], "object": "file", "deleted": True})
    if step == "create":
        return _create(service, api, json.loads(content))
    if words[-1] == "batches":
        listed = [_describe(service, one) for one in reversed(service.batches.values()) if one["api"] == api]
        return Response(200, {"object": "list", "data": listed, "has_more": False})
    if step == "results" and words[-2] in service.files:
        return Response(200, service.files[words[-2]])
    if words[-1] in service.batches:
        _finish(service, service.batches[words[-1]])
        return Response(200, _describe(service, service.batches[words[-1]]))
    return error(api, 404, "not_found_error", None, "There is no such thing.")


def _create(service: Service, api: str, body: dict[str, Any]) -> Response:
    rows = body.get("requests") or [json.loads(line) for line in service.files[body["input_file_id"]].splitlines()]
    names = {row["custom_id"] for row in rows}
    if len(names) < len(rows) or max(map(len, names)) > 64:
        return error(api, 400, "invalid_request_error", None, "Each custom_id must be unique and short.")
    name = f"batch_{len(service.batches)}"
    batch = {"id": name, "api": api, "rows": rows, "at": time.time(), "metadata": body.get("metadata")}
    batch["input_file_id"] = body.get("input_file_id")
    service.batches[name] = batch | {"status": "failed" if service.batch_fault("queue") else "in_progress"}
    if fault := service.batch_fault("created"):
        return failure(service, api, fault)
    return Response(200, _describe(service, service.batches[name]))


def _finish(service: Service, batch: dict[str, Any]) -> None:
    if batch["status"] != "in_progress" or not service.batches_end:
        return
    api, good, bad = batch["api"], [], []
    for row in batch["rows"][: service.batch_expires_after]:
        status, body, *_ = respond(service, Call.read(api, row.get("body") or row["params"], batch=True))
        result = {"type": "succeeded", "message": body} if status == 200 else {"type": "errored", "error": body}
        fields = {"response": {"status_code": status, "body": body}} if api == "openai" else {"result": result}
        (good if status == 200 or api == "anthropic" else bad).append({"custom_id": row["custom_id"]} | fields)
    for row in (late := batch["rows"][len(good) + len(bad) :]):
        if api == "openai":
            bad.append({"custom_id": row["custom_id"], "error": {"code": "batch_expired", "message": "It expired."}})
        else:
            good.append({"custom_id": row["custom_id"], "result": {"type": "expired"}})
    for name, rows in ((batch["id"], good), (f"{batch['id']}-errors", bad)):
        if rows or api == "anthropic":
            service.files[name] = "".join(json.dumps(row) + "\n" for row in reversed(rows)).encode()
    batch["status"] = "expired" if late else "completed"


def _describe(service: Service, batch: dict[str, Any]) -> dict[str, Any]:
    name, ended = batch["id"], batch["status"] != "in_progress"
    if batch["api"] == "anthropic":
        return {
            "id": name,
            "processing_status": "ended" if ended else "in_progress",
            "created_at": datetime.fromtimestamp(batch["at"], UTC).isoformat(),
            "request_counts": {
                "processing": len(batch["rows"]),
                "succeeded": 0,
                "errored": 0,
                "canceled": 0,
                "expired": 0,
            },
            "results_url": f"{service.results_url or service.url}/v1/messages/batches/{name}/results"
            if ended
            else None,
        }
    full = {"data": [{"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}]}
    return {
        "id": name,
        "status": batch["status"],
        "metadata": batch["metadata"],
        "errors": full if batch["status"] == "failed" else None,
        "input_file_id": batch["input_file_id"],
        "output_file_id": name if name in service.files else None,
        "error_file_id": f"{name}-errors" if f"{name}-errors" in service.files else None,
    }
