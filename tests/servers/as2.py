"""A trading partner called `Their Shop`, built on pyas2lib: PORT.

`/as2` takes messages into the folder `received`, `/mdn` takes asynchronous MDNs, and `/send` sends its body and tells
what came of it. The query says what was agreed, and `fault` what is to go wrong.
"""

import json
import queue
import sys
import threading
import time
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import parse_qsl

from asn1crypto.cms import ContentInfo
from pyas2lib import Mdn, Message, Organization, Partner

PORT = int(sys.argv[1])
RECEIVED = Path("received")
LOCK = threading.Lock()
MDNS: queue.Queue[bytes] = queue.Queue()
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Post:
    headers: dict[str, str]
    body: bytes
    status: int = 200

    def raw(self) -> bytes:
        return "".join(f"{name}: {value}\r\n" for name, value in self.headers.items()).encode() + b"\r\n" + self.body

    def send(self, url: str) -> "Post":
        try:
            response = OPENER.open(urllib.request.Request(url, self.body, self.headers), timeout=30)
        except HTTPError as error:
            response = error
        return Post(dict(response.headers), response.read(), response.status)


def parties(query: dict[str, str]) -> tuple[Organization, Partner]:
    name = query.get("key", "partner")
    key = Path(f"{name}.key").read_bytes() + Path(f"{name}.pem").read_bytes()
    other = Path(query.get("certificate", "us.pem")).read_bytes()
    mdn = query.get("mdn", "sync")
    us = Organization(
        query.get("from", "Their Shop"),
        sign_key=key,
        decrypt_key=key,
        mdn_url=query.get("mdn_url", f"http://127.0.0.1:{PORT}/mdn"),
        domain="shop.example",
    )
    partner = Partner(
        "US",
        verify_cert=other,
        encrypt_cert=other,
        validate_certs=False,
        sign=query.get("sign") != "false",
        encrypt=query.get("encrypt") != "false",
        compress=query.get("compress") == "true",
        digest_alg=query.get("digest", "sha256"),
        enc_alg=query.get("cipher", "aes_256_cbc"),
        mdn_mode=None if mdn == "none" else mdn.upper(),
        mdn_digest_alg=None if query.get("sign") == "false" or "unsigned_mdn" in query else "sha256",
    )
    return us, partner


def cipher(enveloped: bytes) -> object:
    info = ContentInfo.load(enveloped)["content"]["encrypted_content_info"]
    return info["content_encryption_algorithm"]["algorithm"].native


def receive(query: dict[str, str], request: Post) -> Post:
    us, partner = parties(query)
    message, fault = Message(), query.get("fault")
    status, _, mdn = message.parse(
        request.raw(), lambda _: us, lambda _: partner, find_message_cb=lambda *_: fault == "duplicate"
    )
    if status == "processed":
        with LOCK:
            RECEIVED.mkdir(exist_ok=True)
            facts = {
                "id": message.message_id,
                "payload": message.content.hex(),
                "name": message.payload.get_filename(),
                "layers": [message.signed, message.encrypted, message.compressed],
                "algorithms": [message.digest_alg, cipher(request.body) if message.encrypted else None],
            }
            Path("receiving").write_text(json.dumps(facts))
            count = len(list(RECEIVED.iterdir()))
            Path("receiving").rename(RECEIVED / f"{count:06}")
        if fault == "lost_once" and count == 0:
            return Post({}, b"")
    if mdn is None:
        return Post({}, b"")
    if fault in ("wrong_mic", "unsigned", "other_signer"):
        message.mic = b"A" * 43 + b"=" if fault == "wrong_mic" else message.mic
        us.sign_key = {"unsigned": None, "other_signer": parties({"key": "us"})[0].sign_key}.get(fault, us.sign_key)
        mdn.build(message, status)
    answer = Post(mdn.headers, mdn.content)
    if mdn.mdn_url:
        threading.Timer(float(query.get("delay", 0)), answer.send, [mdn.mdn_url]).start()
        return Post({}, b"")
    return answer


def send(query: dict[str, str], payload: bytes) -> dict[str, object]:
    message = Message(*parties(query))
    message.build(payload, query.get("name"), content_type="application/octet-stream", message_id=query.get("id"))
    body = message.content.replace(b"tampered", b"Tampered")
    deadline = time.monotonic() + float(query.get("persist", 0))
    while True:
        try:
            urls = Path("urls").read_text().split()
            answer = Post(message.headers, body).send(urls[time.monotonic_ns() // 1000 % len(urls)])
        except (OSError, HTTPException):
            answer = Post({}, b"", 503)
        if answer.status != 503 or time.monotonic() > deadline:
            break
        time.sleep(0.05)
    is_async = query.get("mdn") == "async" and answer.status == 200
    raw = MDNS.get(timeout=30) if is_async else answer.raw()
    disposition, detail = Mdn().parse(raw, lambda *_: message)
    return {"status": answer.status, "disposition": disposition, "detail": detail, "mdn": raw.decode("latin-1")}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        path, _, text = self.path.partition("?")
        query = dict(parse_qsl(text, keep_blank_values=True))
        request = Post(dict(self.headers), self.rfile.read(int(self.headers["Content-Length"])))
        if path == "/as2":
            answer = receive(query, request)
        elif path == "/send":
            answer = Post({}, json.dumps(send(query, request.body)).encode())
        elif Path("refuse-mdns").exists():
            answer = Post({}, b"", 503)
        else:
            MDNS.put(request.raw())
            answer = Post({}, b"")
        self.send_response(answer.status)
        for name, value in {**answer.headers, "Content-Length": str(len(answer.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)


ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
