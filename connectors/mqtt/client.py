"""Subscribes at a broker with a persistent session, and acknowledges what the journal has synced."""

from functools import partial

from connectors.arrivals import Arrivals
from connectors.connector import Connector, Plan
from connectors.journal import Journal
from connectors.mqtt.cover import asked_for, cover
from connectors.mqtt.link import Link
from connectors.mqtt.packets import Publish
from connectors.mqtt.session import LastPayloads, Session, client_id, saved_sessions, session_marks, session_name
from connectors.mqtt.subscriptions import Subscriptions
from storage.config.sources import MqttSource

_IDLE_SECONDS = 0.5
_HOLD_SECONDS = 0.2


class MqttConnector(Connector[MqttSource]):
    """After a crash, the broker sends again what was not acknowledged. That can include the last synced batch."""

    def __init__(self, journal: Journal, plan: Plan[MqttSource]) -> None:
        super().__init__(journal, plan)
        self._name = session_name(plan.source, plan.config)
        self._held: set[str] | None = None  # As the journal has them; read by the thread.

    def has_work(self) -> bool:
        """A retired source still has its filters to remove, or the broker would queue for it for ever."""
        return not self.retired or (self._held != set() and not self._succeeded())

    def run_session(self, source: MqttSource) -> None:
        config = self.plan.config
        saved = saved_sessions(self.journal).get(self._name)
        self._held = set(saved.filters if saved else ())
        if not self.has_work():
            return
        last = LastPayloads(self.journal, self._name)
        link = Link.connect(source, client_id(source, config), persistent=True)
        link.is_replay = partial(self._is_replay, last, link.arrivals)
        link.wake_on(self.changed.fileno())
        try:
            self._take_messages(source, link, last, Subscriptions(link, self._held))
        finally:
            link.close(end_session=self.retired and not self._held)

    def _take_messages(self, source: MqttSource, link: Link, last: LastPayloads, subscriptions: Subscriptions) -> None:
        plan = wanted = None
        while self.wants(source):
            if plan is not self.plan:
                plan = self.plan
                covering = cover(plan.filters)
                wanted = asked_for(plan.filters, covering)
                subscriptions.want(covering)
                link.limit_messages(plan.config.limits.message_bytes)
                self._note(source, subscriptions.held, always=True)
            subscriptions.advance()
            if subscriptions.refusals:
                self.report(subscriptions.refusal)
            elif subscriptions.settled:
                self.confirm(plan)
            link.receive(_IDLE_SECONDS)
            if not link.receiving:
                self.changed.clear()
            marks = last.marks(link.arrivals)
            if wanted is not None and plan is self.plan:
                link.arrivals.keep(wanted)
            while not self.store(link.arrivals, marks):
                if self.stopping:
                    return
                link.keep_alive()
                self.pause(_HOLD_SECONDS)
            last.stored()
            link.acknowledge()
            if not self.retired or not link.receiving:  # What the broker had queued is taken before we leave.
                self._note(source, subscriptions.held)

    def _note(self, source: MqttSource, held: set[str], always: bool = False) -> None:
        if always or held != self._held:
            self.journal.append([], marks=session_marks(self._name, Session(source, sorted(held))))
            self._held = set(held)

    def _is_replay(self, last: LastPayloads, arrivals: Arrivals, message: Publish) -> bool:
        """Brokers set the retain flag only on what they replay at subscription."""
        replay = last.is_last(arrivals, message.topic, message.payload)
        self.skipped_retained += replay
        return replay

    def _succeeded(self) -> bool:
        """Whether a configured source has this one's client id. It may be the same session, under another address."""
        own = self.plan.source.client_id
        sources = (subscription.source for subscription in self.plan.config.subscriptions)
        return own is not None and any(isinstance(other, MqttSource) and other.client_id == own for other in sources)
