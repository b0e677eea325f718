"""Steps 3 and 4 and their dealings with the ledger: names are drafted on our copy, then published in one request."""

from typing import Any

from flows.mapping.infer import Inference, Known, Placed
from flows.mapping.messages import Messages
from flows.mapping.origins import Origin
from flows.mapping.work import Work
from storage.config.store import ConfigStore
from storage.errors import HeadraceError, UnavailableError
from storage.ledger.draft import Draft
from storage.ledger.ledger import Ledger, Request
from storage.ledger.naming import WantFraction


class Schema:
    """Needs a Ledger of its own. One item passes both steps before the next begins."""

    def __init__(self, ledger: Ledger, config: ConfigStore) -> None:
        # Set when the master fails us. Until another thread clears it, what needs the master is parked at once.
        self.master_error = ""
        self.member = ""
        self._ledger, self._config = ledger, config
        self._known = Known()
        self._unreported: set[WantFraction] = set()
        self._requests: list[Request] = []
        self._draft: Draft
        self._placed: Placed

    def infer_schema(self, work: Work) -> Work:
        """Step 3."""
        self._draft, self._requests = self._ledger.begin(), []
        catalog, me = self._draft.catalog, self._config.read().identity
        outage = self.master_error

        def ask(request: Request) -> Any:
            if not outage:
                self._requests.append(request)
                return request.decide(self._draft)
            if not isinstance(request, WantFraction):
                raise UnavailableError(outage)
            # Queries never round on the ledger's word, so the row need not wait for this.
            return self._unreported.add(request)

        if not outage and (work.records or work.blocks):
            if me.folder_id not in catalog.policies:
                ask(self._ledger.join_request())
            for request in self._unreported:
                ask(request)
        self._placed = Inference(work, catalog, self._known, ask, me.folder_id, f"{me.name}@{me.address}").run()
        return work

    def emit_uns(self, work: Work) -> Work:
        """Step 4: publish the new `uns`, `object` and `table` policies. No row is written before its names stand."""
        while not self._publish():
            self._known = Known()
            self.infer_schema(work)
        if policy := self._draft.catalog.policies.get(self._config.read().identity.folder_id):
            self.member = str(policy.body["member"])
        for dbms, placed in self._placed.outputs.items():
            work.outputs[dbms].frames, work.outputs[dbms].tables = placed.frames, placed.tables
        for route, dbms, reject in self._placed.refused:
            route.counts.rows -= work.first_pass
            work.reject(route, dbms, reject)
        work.records, work.blocks, self._placed = [], [], Placed()
        work.origin, work.messages = Origin.of(work.messages), Messages()
        return work

    def _publish(self) -> bool:
        try:
            agreed = self._ledger.publish(self._draft, self._requests)
        except HeadraceError as error:
            self.master_error = str(error)
            return False
        if self._requests:
            self._unreported.clear()
        return agreed
