import pytest

from harness.kafka import Kafka
from harness.receiver import Receiver
from shop import ITEM, add_item


def pytest_collection_modifyitems(items):
    """Spreads the long tests out, so that the parallel processes share them and finish together."""
    long = [item for item in items if item.get_closest_marker("long")]
    items[:] = [item for item in items if item not in long]
    for number, item in enumerate(long):
        items.insert(number * len(items) // (2 * len(long)), item)


@pytest.fixture
def shop(source):
    """The source, with three rows in the table `item`."""
    source.sql(f"{ITEM}; INSERT INTO item (name) VALUES ('apple'), ('bread'), ('cheese')")
    return source


@pytest.fixture
def set_up(hde, shop):
    """A function that initialises hde and brings every destination past its first copy. `item` has four rows then."""

    def initialise_and_copy():
        hde.ctl("init")
        hde.drain_together(hde.pairs)
        add_item(shop, "dates")
        hde.drain_all()

    return initialise_and_copy


@pytest.fixture
def copied(hde, set_up):
    """hde after that, with no worker running."""
    set_up()
    return hde


@pytest.fixture
def with_kafka(bare_hde):
    if not Kafka(bare_hde).program.exists():
        pytest.skip("hde was built without librdkafka")


@pytest.fixture
def kafka(bare_hde, with_kafka):
    """A mock cluster, unless the environment names real brokers."""
    with Kafka(bare_hde) as cluster:
        yield cluster


@pytest.fixture
def mock(bare_hde, with_kafka):
    """Always a mock cluster, for tests that give it orders."""
    with Kafka(bare_hde, mock=True) as cluster:
        yield cluster


@pytest.fixture
def far(bare_hde):
    """Another machine's installation, with a receiver that has not been started."""
    with Receiver(bare_hde.folder / "far") as receiver:
        yield receiver
        print(receiver.transcript())


@pytest.fixture(params=["postgresql", "sqlite", "jsonl", "kafka", "receiver"])
def destination(request, hde, replica):
    """Each kind in turn, as the only destination, which is called `replica`."""
    if request.param == "postgresql":
        return replica
    hde.settings["destinations"].clear()
    if request.param == "receiver":
        far = request.getfixturevalue("far")
        far.add_destination("replica", replica.url)
        far.serve_alone(hde, "replica")
        return replica
    if request.param == "kafka":
        return request.getfixturevalue("kafka").add_to(hde, "replica", options={"message.max.bytes": 2**21})
    return hde.add_sqlite("replica") if request.param == "sqlite" else hde.add_json_lines("replica")
