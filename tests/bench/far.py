"""One backlog through a receiver, beside hde's direct way to a near destination and a subscription."""

import contextlib
from dataclasses import dataclass

from harness import assert_equal
from harness.receiver import Receiver
from harness.usage import processor_seconds

from .backlog import Backlog, time_hde, time_subscriptions
from .distance import Distance, Proxy
from .race import installation, take_turns
from .subscription import Subscription
from .workload import Result, Round


@dataclass
class FarBacklog(Backlog):
    """The round trip is that to the receiver, and the subscription's; the direct way has none. The proxy that makes it
    also counts the bytes of both directions, so without one there is no such figure."""

    def measure(self, this: Round) -> Result:
        with contextlib.ExitStack() as stack:
            source = self._fill(stack.enter_context(this.source.database()), this)
            near, remote, subscribed = (
                self._fill(stack.enter_context(this.destination.database()), this) for _ in range(3)
            )

            direct, sending = (stack.enter_context(installation(source, this)) for _ in range(2))
            direct.settings["hdeid"] = "01"
            direct.add_destination("near", near.url, copy=False)
            far = stack.enter_context(Receiver(sending.folder / "far"))
            far.add_destination("far", remote.url)
            far.listen()

            ours = stack.enter_context(Proxy(far.port, self.round_trip_seconds))
            theirs = stack.enter_context(Distance(source, self.round_trip_seconds))
            far.connect(sending, "far", port=ours.port if self.round_trip_seconds else far.port, copy=False)
            url = theirs.url if self.round_trip_seconds else source.url
            subscription = stack.enter_context(Subscription(source, subscribed, url=url))
            for hde in (direct, sending):
                hde.ctl("init")
                hde.drain_all()  # takes the tables on, which happens once in a destination's life

            result, directly = Result(n_changes=self._pile_up(source, this)), Result()
            take_turns(
                this,
                lambda: time_hde(this, sending, [remote], result),
                lambda: time_hde(this, direct, [near], directly),
                lambda: time_subscriptions(this, [subscription], result),
            )
            assert_equal(source, near, remote, subscribed)

            result.figures["CPU seconds of the receiver"] = processor_seconds(far.process.pid)
            result.figures["peak MiB of the receiver"] = far.process.peak_resident_bytes() / 2**20
            result.figures["seconds of hde, direct and near"] = directly.hde_seconds
            result.figures["rate through the receiver, in % of that"] = 100 * directly.hde_seconds / result.hde_seconds
            if self.round_trip_seconds:
                result.figures["wire: MB of hde"] = ours.n_bytes / 1e6
                result.figures["wire: MB of the subscription"] = theirs.n_bytes / 1e6
                result.figures["wire: hde in % of the subscription"] = 100 * ours.n_bytes / theirs.n_bytes
        return result
