"""Repairs of entities."""

from fastapi import APIRouter

from lorebank import types
from lorebank_api.calls import Engine
from lorebank_api.urls import BANK

router = APIRouter(prefix=BANK + "/entities/{entity_id}", tags=["Entities"])


@router.post("/aliases", summary="Give an entity another name")
def alias_entity(
    bank_id: str, entity_id: str, body: types.AliasRequest, memory: Engine
) -> types.Entity:
    return memory.entities.alias(bank_id, entity_id, body.alias)


@router.post("/merge", summary="Merge other entities into this one")
def merge_entities(
    bank_id: str, entity_id: str, body: types.MergeRequest, memory: Engine
) -> types.Entity:
    return memory.entities.merge(bank_id, entity_id, body.entity_ids)


@router.post("/split", summary="Move aliases or memories to a new entity")
def split_entity(
    bank_id: str, entity_id: str, body: types.SplitRequest, memory: Engine
) -> types.Entity:
    return memory.entities.split(bank_id, entity_id, **dict(body))
