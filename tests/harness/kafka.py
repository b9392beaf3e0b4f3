"""A Kafka cluster to send to, and what kcat reads back from it."""

import json
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from .compare import JsonLinesFile, Row, Table
from .hde import Hde
from .process import Process, run
from .waiting import wait_for

BROKERS_VARIABLE = "HDE_TEST_KAFKA"
PATTERN = "{server}.{schema}.{table}"


def murmur2(data: bytes) -> int:
    """MurmurHash2 with the Java client's seed, without the sign."""
    m, mask = 0x5BD1E995, 0xFFFFFFFF
    h = 0x9747B28C ^ len(data)
    whole = len(data) & ~3
    for at in range(0, whole, 4):
        k = int.from_bytes(data[at:at + 4], "little") * m & mask
        h = (h * m ^ (k ^ k >> 24) * m) & mask
    if data[whole:]:
        h = (h ^ int.from_bytes(data[whole:], "little")) * m & mask
    h = (h ^ h >> 13) * m & mask
    return h ^ h >> 15


@dataclass
class Message:
    partition: int
    offset: int
    key: Optional[str]
    headers: str
    event: Any  # None in a tombstone

    @property
    def place(self) -> tuple[int, int, bool]:
        """In the source's log. A change of key is a delete and then a create at one position and seq."""
        return self.event["source"]["lsn"], self.event["source"]["seq"], self.event["op"] == "c"


class Kafka:
    """For the length of a `with`: a new mock cluster, or the brokers that $HDE_TEST_KAFKA names.

    On those, each use has topics of its own, whose names begin with `prefix`.
    """

    def __init__(self, hde: Hde, n_brokers: int = 3, *, mock: bool = False) -> None:
        self.brokers = "" if mock else os.environ.get(BROKERS_VARIABLE, "")
        self.is_mock = not self.brokers
        self.prefix = "" if self.is_mock else f"hde-test-{uuid.uuid4().hex[:12]}."
        self.n_brokers = n_brokers
        self.program = hde.programs.parent / "tests/kafka/mock_cluster"

    def __enter__(self) -> "Kafka":
        if self.is_mock:
            reading, self._orders = os.pipe()
            self.process = Process([self.program, str(self.n_brokers)], stdin=reading)
            os.close(reading)
            self.brokers = self._answer(0)
        return self

    def __exit__(self, *exception: object) -> None:
        if self.is_mock:
            os.close(self._orders)
            self.process.kill()

    def _answer(self, line: int) -> str:
        return wait_for(lambda: self.process.stdout.split("\n")[line:-1], explain=lambda: self.process)[0]

    def order(self, *orders: str) -> None:
        """tests/kafka/mock_cluster.c lists them."""
        for order in orders:
            line = self.process.stdout.count("\n")
            os.write(self._orders, f"{order}\n".encode())
            if self._answer(line) != "done":
                raise AssertionError(f"The mock cluster has refused the order: {order}")

    def order_all(self, order: str, *arguments: str) -> None:
        """To each broker."""
        self.order(*(" ".join([order, str(n + 1), *arguments]) for n in range(self.n_brokers)))

    def add_to(self, hde: Hde, name: str, **settings: object) -> "KafkaTopics":
        if self.prefix:
            settings["topic"] = f"{self.prefix}{settings.get('topic', PATTERN)}"
        hde.add_destination(name, f"kafka://{self.brokers}", **settings)
        return KafkaTopics(self)

    def kcat(self, *arguments: str) -> Process:
        return run(["kcat", "-b", self.brokers, "-X", "fetch.wait.max.ms=5", *arguments], timeout=600)

    def topics(self) -> dict[str, int]:
        """Each with the number of its partitions."""
        listed = json.loads(self.kcat("-L", "-J").stdout)["topics"]
        own = (topic for topic in listed if topic["topic"].startswith(self.prefix))
        return {topic["topic"].removeprefix(self.prefix): len(topic["partitions"]) for topic in own}

    def read(self, topic: str) -> list[Message]:
        """Partition by partition."""
        fields = r"%p\t%o\t%K\t%k\t%h\t%S\t%s\n"
        messages = []
        for line in self.kcat("-Ceq", "-t", self.prefix + topic, "-f", fields).stdout.split("\n")[:-1]:
            partition, offset, key_size, key, headers, size, value = line.split("\t")
            event = None if size == "-1" else json.loads(value)
            messages.append(Message(int(partition), int(offset), None if key_size == "-1" else key, headers, event))
        return sorted(messages, key=lambda message: (message.partition, message.offset))


class KafkaTopics(JsonLinesFile):
    """The topics of the server `shop`, as a consumer that drops repeats sees them.

    Reading fails if a key is in the wrong partition, a change first comes after a later one, a repeat differs, or a
    key's last message is not its latest.
    """

    def __init__(self, kafka: Kafka) -> None:
        super().__init__(Path())
        self.kafka = kafka
        self.n_repeats = 0

    def __repr__(self) -> str:
        return f"Kafka at {self.kafka.brokers}"

    def _changes(self, topic: str, n_partitions: int) -> list[Message]:
        first: dict[tuple[int, object], Message] = {}
        newest: dict[int, Message] = {}
        latest: dict[Optional[str], Message] = {}
        last: dict[Optional[str], Message] = {}

        for message in self.kafka.read(topic):
            if not message.event or message.event["op"] != "t":
                partition = (murmur2(message.key.encode()) & 0x7FFFFFFF) % n_partitions if message.key else 0
                if message.partition != partition:
                    raise AssertionError(f"{message} belongs in partition {partition}.")
                last[message.key] = message
            if not message.event:
                continue

            earlier = first.setdefault((message.partition, message.place), message)
            if earlier is not message:
                self.n_repeats += 1
                if (message.key, {**message.event, "ts_ms": 0}) != (earlier.key, {**earlier.event, "ts_ms": 0}):
                    raise AssertionError(f"{message} is not a true repeat of {earlier}.")
            elif message.place < newest.get(message.partition, message).place:
                raise AssertionError(f"{message} was overtaken by {newest[message.partition]}.")
            elif message.key and message.event["op"] != "t" and message.place < latest.get(message.key, message).place:
                raise AssertionError(f"{message} was overtaken by {latest[message.key]}.")
            else:
                latest[message.key] = message
                # The rows of one range of keys may come before earlier changes to another.
                if not (message.key and message.event["op"] == "r"):
                    newest[message.partition] = message

        for key, message in last.items():
            deleted = latest[key].event["op"] == "d"
            if key and (message.event and message.place) != (None if deleted else latest[key].place):
                raise AssertionError(f"Compaction would keep {message}, although the latest is {latest[key]}.")
        return list({message.place: message for message in first.values()}.values())

    def _events_of(self, topics: dict[str, int]) -> list[Any]:
        self.n_repeats = 0
        changes = [message for name, count in topics.items() for message in self._changes(name, count)]
        return [message.event for message in sorted(changes, key=lambda message: message.place)]

    def events(self) -> list[Any]:
        return self._events_of(self.kafka.topics())

    def rows(self, table: Table) -> list[Row]:
        topics, own = self.kafka.topics(), f"shop.{table.schema}.{table.name}"
        return self.replay(self._events_of({own: topics[own]} if own in topics else topics), table, overlapping=True)
