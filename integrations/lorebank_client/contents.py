"""The calls on what a bank holds: memories, documents and entities."""

from collections.abc import Sequence

from typing_extensions import Unpack

from lorebank_client import options as o
from lorebank_client import replies as r
from lorebank_client.calls import Namespace, R, call
from lorebank_client.exchange import path
from lorebank_client.runners import Steps


class Memories(Namespace[R]):
    @call
    def list(
        self, bank_id: str, **options: Unpack[o.ListMemoriesOptions]
    ) -> Steps[r.ListedMemoryPage]:
        """Last said first. In a list, a memory's `entities` is one string."""
        where = path(bank_id, "memories", "list")
        return self._ask(r.ListedMemoryPage, "GET", where, query=options)

    @call
    def get(self, bank_id: str, memory_id: str) -> Steps[r.MemoryDetail]:
        return self._ask(r.MemoryDetail, "GET", path(bank_id, "memories", memory_id))

    @call
    def delete(
        self, bank_id: str, memory_id: str, **options: Unpack[o.ForgetMemoryOptions]
    ) -> Steps[r.Forgotten]:
        return self._ask(r.Forgotten, "DELETE", path(bank_id, "memories", memory_id), query=options)


class Documents(Namespace[R]):
    @call
    def list(
        self, bank_id: str, **options: Unpack[o.ListDocumentsOptions]
    ) -> Steps[r.DocumentSummaryPage]:
        return self._ask(r.DocumentSummaryPage, "GET", path(bank_id, "documents"), query=options)

    @call
    def get(self, bank_id: str, document_id: str) -> Steps[r.Document]:
        return self._ask(r.Document, "GET", path(bank_id, "documents", document_id))

    @call
    def retag(
        self, bank_id: str, document_id: str, tags: Sequence[str]
    ) -> Steps[r.RetaggedDocument]:
        where = path(bank_id, "documents", document_id)
        return self._ask(r.RetaggedDocument, "PATCH", where, body={"tags": tags}, repeatable=True)

    @call
    def delete(
        self, bank_id: str, document_id: str, **options: Unpack[o.DeleteDocumentOptions]
    ) -> Steps[r.DocumentDeletion]:
        where = path(bank_id, "documents", document_id)
        return self._ask(r.DocumentDeletion, "DELETE", where, query=options)


class Entities(Namespace[R]):
    @call
    def list(
        self, bank_id: str, **options: Unpack[o.ListEntitiesOptions]
    ) -> Steps[r.EntitySummaryPage]:
        return self._ask(r.EntitySummaryPage, "GET", path(bank_id, "entities"), query=options)

    @call
    def get(
        self, bank_id: str, entity_id: str, **options: Unpack[o.GetEntityOptions]
    ) -> Steps[r.Entity]:
        return self._ask(r.Entity, "GET", path(bank_id, "entities", entity_id), query=options)

    @call
    def alias(self, bank_id: str, entity_id: str, alias: str) -> Steps[r.Entity]:
        where = path(bank_id, "entities", entity_id, "aliases")
        return self._ask(r.Entity, "POST", where, body={"alias": alias})

    @call
    def merge(self, bank_id: str, entity_id: str, entity_ids: Sequence[str]) -> Steps[r.Entity]:
        """Make these entities part of the first."""
        where = path(bank_id, "entities", entity_id, "merge")
        return self._ask(r.Entity, "POST", where, body={"entity_ids": entity_ids})

    @call
    def split(
        self, bank_id: str, entity_id: str, **options: Unpack[o.SplitEntityOptions]
    ) -> Steps[r.Entity]:
        """Move some `aliases` or `memory_ids` to a new entity, and give that."""
        where = path(bank_id, "entities", entity_id, "split")
        return self._ask(r.Entity, "POST", where, body=options)

    @call
    def delete(
        self, bank_id: str, entity_id: str, **options: Unpack[o.ForgetEntityOptions]
    ) -> Steps[r.Forgotten]:
        """Forget everything about the entity."""
        return self._ask(r.Forgotten, "DELETE", path(bank_id, "entities", entity_id), query=options)
