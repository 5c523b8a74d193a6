"""The calls on banks, and on their operations."""

import time

from typing_extensions import Unpack

from lorebank_client import options as o
from lorebank_client import replies as r
from lorebank_client.calls import Namespace, R, call
from lorebank_client.errors import UnavailableError
from lorebank_client.exchange import BANKS, path
from lorebank_client.runners import Pause, Steps

POLL = Pause(0.1)


class Banks(Namespace[R]):
    @call
    def list(self, **options: Unpack[o.ListBanksOptions]) -> Steps[r.BankPage]:
        return self._ask(r.BankPage, "GET", BANKS, query=options)

    @call
    def get(self, bank_id: str) -> Steps[r.Bank]:
        return self._ask(r.Bank, "GET", path(bank_id))

    @call
    def put(self, bank_id: str, **options: Unpack[o.PutBankOptions]) -> Steps[r.Bank]:
        """Make the bank if it is new, and change the settings that are given."""
        return self._ask(r.Bank, "PUT", path(bank_id), body=options)

    @call
    def update(self, bank_id: str, **options: Unpack[o.UpdateBankOptions]) -> Steps[r.Bank]:
        return self._ask(r.Bank, "PATCH", path(bank_id), body=options, repeatable=True)

    @call
    def config(self, bank_id: str) -> Steps[r.BankSettings]:
        return self._ask(r.BankSettings, "GET", path(bank_id, "config"))

    @call
    def reset_config(self, bank_id: str, *names: str) -> Steps[r.BankSettings]:
        """Unset these settings, or with no name all of them."""
        return self._ask(r.BankSettings, "DELETE", path(bank_id, "config"), query={"names": names})

    @call
    def stats(self, bank_id: str) -> Steps[r.BankStats]:
        return self._ask(r.BankStats, "GET", path(bank_id, "stats"))

    @call
    def tags(self, bank_id: str, **options: Unpack[o.ListTagsOptions]) -> Steps[r.TagCountPage]:
        return self._ask(r.TagCountPage, "GET", path(bank_id, "tags"), query=options)

    @call
    def clear(self, bank_id: str, **options: Unpack[o.ClearMemoriesOptions]) -> Steps[r.Forgotten]:
        """Delete the bank's memories, and keep its settings."""
        return self._ask(r.Forgotten, "DELETE", path(bank_id, "memories"), query=options)

    @call
    def delete(self, bank_id: str, **options: Unpack[o.DeleteBankOptions]) -> Steps[r.Forgotten]:
        return self._ask(r.Forgotten, "DELETE", path(bank_id), query=options)


class Operations(Namespace[R]):
    @call
    def list(
        self, bank_id: str, **options: Unpack[o.ListOperationsOptions]
    ) -> Steps[r.OperationPage]:
        return self._ask(r.OperationPage, "GET", path(bank_id, "operations"), query=options)

    @call
    def get(self, bank_id: str, operation_id: str) -> Steps[r.Operation]:
        return self._get(bank_id, operation_id)

    @call
    def wait(self, bank_id: str, operation_id: str, timeout: float = 60) -> Steps[r.Operation]:
        """The operation once it has completed, failed or been cancelled."""
        deadline = time.monotonic() + timeout
        while True:
            operation = yield from self._get(bank_id, operation_id)
            if operation.status not in ("pending", "processing"):
                return operation
            if time.monotonic() >= deadline:
                cause = f": {operation.error_message}" if operation.error_message else ""
                raise UnavailableError(
                    f"the operation is still {operation.status} after {timeout:g} s{cause}"
                )
            yield POLL

    @call
    def retry(self, bank_id: str, operation_id: str) -> Steps[r.Operation]:
        """Take up a failed or cancelled operation where it stopped."""
        where = path(bank_id, "operations", operation_id, "retry")
        yield from self._ask(r.Acknowledgement, "POST", where)
        return (yield from self._get(bank_id, operation_id))

    @call
    def cancel(self, bank_id: str, operation_id: str) -> Steps[r.Operation]:
        """Stop an operation. What it has stored stays."""
        yield from self._ask(r.Acknowledgement, "DELETE", path(bank_id, "operations", operation_id))
        return (yield from self._get(bank_id, operation_id))

    def _get(self, bank_id: str, operation_id: str) -> Steps[r.Operation]:
        return self._ask(r.Operation, "GET", path(bank_id, "operations", operation_id))
