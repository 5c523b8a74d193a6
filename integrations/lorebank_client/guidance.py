"""The calls on what guides reflect: mental models and directives."""

from collections.abc import Sequence

from typing_extensions import Unpack

from lorebank_client import options as o
from lorebank_client import replies as r
from lorebank_client.calls import Namespace, R, call
from lorebank_client.exchange import path
from lorebank_client.runners import Steps


class MentalModels(Namespace[R]):
    @call
    def create(
        self,
        bank_id: str,
        name: str,
        source_query: str,
        **options: Unpack[o.CreateMentalModelOptions],
    ) -> Steps[r.Refreshing]:
        """Save a question, and queue its answer."""
        body = {"name": name, "source_query": source_query, **options}
        return self._ask(r.Refreshing, "POST", path(bank_id, "mental-models"), body=body)

    @call
    def list(
        self, bank_id: str, **options: Unpack[o.ListMentalModelsOptions]
    ) -> Steps[r.MentalModelPage]:
        return self._ask(r.MentalModelPage, "GET", path(bank_id, "mental-models"), query=options)

    @call
    def get(self, bank_id: str, model_id: str) -> Steps[r.MentalModel]:
        return self._ask(r.MentalModel, "GET", path(bank_id, "mental-models", model_id))

    @call
    def history(self, bank_id: str, model_id: str) -> Steps[Sequence[r.MentalModelVersion]]:
        """Its answers, newest first."""
        where = path(bank_id, "mental-models", model_id, "history")
        return self._ask(list[r.MentalModelVersion], "GET", where)

    @call
    def refresh(self, bank_id: str, model_id: str) -> Steps[r.Refreshing]:
        return self._ask(r.Refreshing, "POST", path(bank_id, "mental-models", model_id, "refresh"))

    @call
    def update(
        self, bank_id: str, model_id: str, **options: Unpack[o.UpdateMentalModelOptions]
    ) -> Steps[r.MentalModel]:
        where = path(bank_id, "mental-models", model_id)
        return self._ask(r.MentalModel, "PATCH", where, body=options)

    @call
    def delete(self, bank_id: str, model_id: str) -> Steps[None]:
        yield from self._ask(r.Reply, "DELETE", path(bank_id, "mental-models", model_id))


class Directives(Namespace[R]):
    @call
    def create(
        self, bank_id: str, name: str, content: str, **options: Unpack[o.CreateDirectiveOptions]
    ) -> Steps[r.Directive]:
        """Add a standing rule for reflect."""
        body = {"name": name, "content": content, **options}
        return self._ask(r.Directive, "POST", path(bank_id, "directives"), body=body)

    @call
    def list(
        self, bank_id: str, **options: Unpack[o.ListDirectivesOptions]
    ) -> Steps[r.DirectivePage]:
        return self._ask(r.DirectivePage, "GET", path(bank_id, "directives"), query=options)

    @call
    def get(self, bank_id: str, directive_id: str) -> Steps[r.Directive]:
        return self._ask(r.Directive, "GET", path(bank_id, "directives", directive_id))

    @call
    def update(
        self, bank_id: str, directive_id: str, **options: Unpack[o.UpdateDirectiveOptions]
    ) -> Steps[r.Directive]:
        where = path(bank_id, "directives", directive_id)
        return self._ask(r.Directive, "PATCH", where, body=options)

    @call
    def delete(self, bank_id: str, directive_id: str) -> Steps[None]:
        yield from self._ask(r.Reply, "DELETE", path(bank_id, "directives", directive_id))
