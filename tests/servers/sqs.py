"""moto's SQS, with faults on demand: PORT.

While the file `down` exists it answers 503. While `flaky` exists, the first entry of each batch fails inside a 200.
The file `requests` gets each batch's action and size.
"""

import json
import sys
import threading
import time
from pathlib import Path
from typing import Any

from flask import Flask, Response, request
from moto.moto_server.werkzeug_app import create_backend_app
from moto.sqs.models import Queue, sqs_backends

APP, MOTO, LOCK = Flask(__name__), create_backend_app("sqs"), threading.Lock()
ATTRIBUTES = Queue.BASE_ATTRIBUTES


def ask(arguments: dict[str, Any]) -> tuple[dict[str, Any], int]:
    headers = {name: value for name, value in request.headers if name.lower() != "content-length"}
    with LOCK:
        # moto counts the whole queue for each message that comes or goes, which takes seconds among thousands.
        wants_counts = request.headers["x-amz-target"].endswith("GetQueueAttributes")
        Queue.BASE_ATTRIBUTES = [name for name in ATTRIBUTES if wants_counts or not name.startswith("Approximate")]
        # moto unlocks a FIFO group only at the last of the messages that have become visible, and gives that one first.
        queue = sqs_backends["123456789012"]["us-east-1"].queues.get(arguments["QueueUrl"].rsplit("/", 1)[1])
        if queue and queue.fifo_queue and "MaxNumberOfMessages" in arguments:
            if not all(message.visible for message in queue.pending_messages):
                return {}, 200
            queue.pending_messages.clear()
        answer = MOTO.test_client().post("/", data=json.dumps(arguments), headers=headers)
    return json.loads(answer.data or "{}"), answer.status_code


@APP.post("/")
def call() -> Response:
    action, arguments = request.headers["x-amz-target"].removeprefix("AmazonSQS."), json.loads(request.get_data())
    if Path("down").exists():
        return Response("{}", 503)
    failed = []
    if action.endswith("Batch"):
        with Path("requests").open("a") as log:
            print(action, len(arguments["Entries"]), file=log)
        if Path("flaky").exists():
            failed = [{"Id": arguments["Entries"].pop(0)["Id"], "Code": "InternalError", "SenderFault": False}]
    # A long poll of moto's own overlooks the FIFO groups that others lock meanwhile, so short ones stand for it.
    end = time.monotonic() + arguments.pop("WaitTimeSeconds", 0)
    answer, status = ({}, 200) if failed and not arguments["Entries"] else ask(arguments)
    while status == 200 and not answer.get("Messages") and time.monotonic() < end:
        time.sleep(0.1)
        answer, status = ask(arguments)
    return Response(json.dumps({**answer, "Failed": failed} if failed else answer), status)


APP.run("127.0.0.1", int(sys.argv[1]), threaded=True)
