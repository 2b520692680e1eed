"""A stand-in for a drive of Microsoft Graph, written from its reference. It keeps the folder `remote`: PORT.

It gives short pages, throttles now and then, and serves content only without a token and under another host name.
"""

import itertools
import json
import os
import re
import sys
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote

PORT = int(sys.argv[1])
ROOT = Path("remote")
TOKEN = uuid.uuid4().hex
PAGE = 7
LOCK = threading.Lock()
REQUESTS = itertools.count(1)
UPLOADS: dict[str, tuple[Path, bytearray]] = {}

Answer = tuple[int, object, dict[str, str]]


def error(status: int, code: str) -> Answer:
    return status, {"error": {"code": code, "message": code}}, {}


def item(path: Path) -> dict[str, object]:
    status = path.stat()
    return {
        "id": str(path).encode().hex(),
        "name": path.name,
        "size": status.st_size,
        "cTag": f'"c:{{{status.st_ino}}},{status.st_mtime_ns}"',
        "eTag": f'"{uuid.uuid4()}"',
        "lastModifiedDateTime": datetime.fromtimestamp(status.st_mtime, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "folder" if path.is_dir() else "file": {},
    }


def create(path: Path, content: bytes, may_replace: bool) -> Answer:
    if re.search(r'["*:<>?|]', path.name):
        return error(400, "invalidRequest")
    if path.exists() and not may_replace:
        return error(409, "nameAlreadyExists")
    path.parent.mkdir(parents=True, exist_ok=True)
    Path("upload").write_bytes(content)
    os.replace("upload", path)
    return 201, item(path), {}


class Graph(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        with LOCK:
            status, content, headers = self.route(body)
        answer = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(answer))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = serve

    def route(self, body: bytes) -> Answer:
        target, _, query = self.path.partition("?")
        if target == "/shop/oauth2/v2.0/token":
            form = dict(parse_qsl(body.decode()))
            if (form.get("client_secret"), form.get("scope")) != ("p@ss word", f"http://127.0.0.1:{PORT}/.default"):
                return 401, {"error": "invalid_client"}, {}
            return 200, {"token_type": "Bearer", "expires_in": 3599, "access_token": TOKEN}, {}
        if target.startswith(("/download/", "/upload/")):
            return error(401, "unauthenticated") if "Authorization" in self.headers else self.transfer(target, body)
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return error(401, "InvalidAuthenticationToken")
        if next(REQUESTS) % 97 == 0:
            return 429, {"error": {"code": "activityLimitReached"}}, {"Retry-After": "1"}
        address = re.fullmatch(r"/v1.0/drives/b!1/root(?::/([^:]+):?)?(/\w+)?", target)
        if not address:
            return error(400, "invalidRequest")
        return self.act(ROOT / unquote(address[1] or ""), address[2] or "", dict(parse_qsl(query)), body)

    def act(self, path: Path, action: str, query: dict[str, str], body: bytes) -> Answer:
        conflict = "@microsoft.graph.conflictBehavior"
        match self.command, action:
            case "PUT", "/content":
                return create(path, body, query.get(conflict) != "fail")
            case "POST", "/createUploadSession":
                if path.exists() and json.loads(body)["item"][conflict] == "fail":
                    return error(409, "nameAlreadyExists")
                session = f"/upload/{uuid.uuid4()}"
                UPLOADS[session] = path, bytearray()
                return 200, {"uploadUrl": f"http://localhost:{PORT}{session}"}, {}
            case _ if not path.exists():
                return error(404, "itemNotFound")
            case _ if self.headers.get("If-Match", item(path)["cTag"]) != item(path)["cTag"]:
                return error(412, "resourceModified")
            case "GET", "":
                return 200, item(path), {}
            case "GET", "/content":
                return 302, b"", {"Location": f"http://localhost:{PORT}/download/{quote(str(path))}"}
            case "GET", "/children":
                rest = sorted(name for name in os.listdir(path) if name > query.get("$skiptoken", ""))
                page: dict[str, object] = {"value": [item(path / name) for name in rest[:PAGE]]}
                if rest[PAGE:]:
                    link = f"{self.path.partition('?')[0]}?$skiptoken={quote(rest[PAGE - 1])}"
                    page["@odata.nextLink"] = f"http://127.0.0.1:{PORT}{link}"
                return 200, page, {}
            case "POST", "/children":
                folder = path / json.loads(body)["name"]
                if folder.exists():
                    return error(409, "nameAlreadyExists")
                folder.mkdir()
                return 201, item(folder), {}
            case "PATCH", "":
                change = json.loads(body)
                target = Path(bytes.fromhex(change["parentReference"]["id"]).decode()) / change["name"]
                return error(409, "nameAlreadyExists") if target.exists() else (200, item(path.rename(target)), {})
            case "DELETE", "":
                path.unlink()
                return 204, b"", {}
        return error(400, "invalidRequest")

    def transfer(self, target: str, body: bytes) -> Answer:
        if self.command == "GET":
            whole = Path(unquote(target.removeprefix("/download/"))).read_bytes()
            start, end = map(int, re.findall(r"\d+", self.headers["Range"]))
            part = whole[start : end + 1]
            return 206, part, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(whole)}"}
        if self.command != "PUT" or target not in UPLOADS:
            return (204, b"", {}) if UPLOADS.pop(target, None) else error(404, "itemNotFound")
        path, content = UPLOADS[target]
        start, end, size = map(int, re.findall(r"\d+", self.headers["Content-Range"]))
        if (start, end + 1) != (len(content), start + len(body)) or end + 1 < size and len(body) % (320 << 10):
            return error(416, "invalidRange")
        content += body
        if len(content) < size:
            return 202, {"nextExpectedRanges": [f"{len(content)}-"]}, {}
        return create(path, bytes(UPLOADS.pop(target)[1]), False)


ThreadingHTTPServer(("127.0.0.1", PORT), Graph).serve_forever()
