"""librdkafka's mock cluster of three brokers, and another client of it, both driven by POSTs of JSON: PORT [BROKERS].

With BROKERS the client uses those instead. Bytes travel as Latin-1 text.
"""

import ctypes
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import confluent_kafka
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

LIBRARY = ctypes.CDLL(str(next(Path(confluent_kafka.__file__).parent.parent.glob("confluent_kafka.libs/librdkafka*"))))
for function in (LIBRARY.rd_kafka_new, LIBRARY.rd_kafka_mock_cluster_new):
    function.restype = ctypes.c_void_p
LIBRARY.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
HANDLE = ctypes.c_void_p(LIBRARY.rd_kafka_new(0, None, ctypes.create_string_buffer(512), 512))
CLUSTER = ctypes.c_void_p(LIBRARY.rd_kafka_mock_cluster_new(HANDLE, 3))
LIBRARY.rd_kafka_mock_group_initial_rebalance_delay_ms(CLUSTER, 0)
IS_MOCK = len(sys.argv) < 3
BROKERS = LIBRARY.rd_kafka_mock_cluster_bootstraps(CLUSTER).decode() if IS_MOCK else sys.argv[2]
CONFIG: dict[str, Any] = {"bootstrap.servers": BROKERS, "log_level": 0}
WATCHER = Consumer({**CONFIG, "group.id": "ledger"})
PARTITIONS: dict[str, int] = {}


def raw(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")


def shown(value: Any) -> str | None:
    return None if value is None else str(value, "latin-1")


def places(topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, number, 0) for number in range(PARTITIONS[topic])]


def mock(name: str, arguments: list[int | str]) -> None:
    """Calls rd_kafka_mock_NAME."""
    assert IS_MOCK, "this needs the mock cluster"
    getattr(LIBRARY, f"rd_kafka_mock_{name}")(
        CLUSTER, *(it.encode() if isinstance(it, str) else it for it in arguments)
    )


def create(topic: str, partitions: int) -> str:
    PARTITIONS[topic] = partitions
    if IS_MOCK:
        mock("topic_create", [topic, partitions, 3])
    else:
        admin = AdminClient(CONFIG)
        admin.create_topics([NewTopic(topic, partitions, 1)])[topic].result()
    return BROKERS


def produce(topic: str, records: list[dict[str, Any]], times: int = 1, compression: str = "none") -> None:
    """A record without a partition goes to each in turn. Batches have the size that Java's client gives them."""
    producer = Producer({**CONFIG, "enable.idempotence": True, "batch.size": 16384, "compression.type": compression})
    for _ in range(times):
        for at, record in enumerate(records):
            headers: Any = [(name, raw(value)) for name, value in record.get("headers", [])]
            partition = record.get("partition", at % PARTITIONS[topic])
            producer.produce(topic, raw(record["value"]), raw(record.get("key")), partition, headers=headers)
        assert producer.flush(60) == 0


def count(topic: str) -> int:
    ends = WATCHER.offsets_for_times([TopicPartition(topic, it.partition, -1) for it in places(topic)], 60)
    return sum(max(end.offset, 0) for end in ends)


def consume(topic: str) -> list[dict[str, Any]]:
    total, records = count(topic), list[dict[str, Any]]()
    consumer = Consumer({**CONFIG, "group.id": "ledger", "enable.auto.commit": False, "fetch.wait.max.ms": 10})
    consumer.assign(places(topic))
    while len(records) < total:
        record: Any = consumer.poll(60)
        headers = [(name, shown(value)) for name, value in record.headers() or []]
        records.append({"key": shown(record.key()), "value": shown(record.value()), "headers": headers})
    consumer.close()
    return records


def committed(topic: str, group: str) -> list[int]:
    consumer = Consumer({**CONFIG, "group.id": group})
    offsets = [max(place.offset, 0) for place in consumer.committed(places(topic), 60)]
    consumer.close()
    return offsets


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        commands: list[Any] = [mock, create, produce, count, consume, committed]
        command = next(it for it in commands if self.path == f"/{it.__name__}")
        answer = json.dumps(command(**json.loads(self.rfile.read(int(self.headers["content-length"]))))).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
