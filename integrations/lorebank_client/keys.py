"""The calls on API keys."""

from typing_extensions import Unpack

from lorebank_client import options as o
from lorebank_client import replies as r
from lorebank_client.calls import Namespace, R, call
from lorebank_client.exchange import segment
from lorebank_client.runners import Steps

_KEYS = "/v1/keys"


class Keys(Namespace[R]):
    @call
    def create(self, name: str, **options: Unpack[o.CreateKeyOptions]) -> Steps[r.CreatedKey]:
        """The reply's `key` is given this once. From its first key on, a server asks for one."""
        return self._ask(r.CreatedKey, "POST", _KEYS, body={"name": name, **options})

    @call
    def list(self, **options: Unpack[o.ListKeysOptions]) -> Steps[r.KeyPage]:
        return self._ask(r.KeyPage, "GET", _KEYS, query=options)

    @call
    def revoke(self, key_id: str) -> Steps[r.Key]:
        return self._ask(r.Key, "DELETE", f"{_KEYS}/{segment(key_id)}", repeatable=True)

    @call
    def own(self) -> Steps[r.Grant]:
        """What this client's key allows, or that the server is open."""
        return self._ask(r.Grant, "GET", f"{_KEYS}/self")
