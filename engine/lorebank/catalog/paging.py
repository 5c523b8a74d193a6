"""What the catalog's lists share: the scope, literal search and paging."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, or_, select, true

from lorebank.store.scope import Conditions, Scope
from lorebank.store.sql import Record, Statement
from lorebank.types.fields import Request, parse
from lorebank.types.filters import Filter
from lorebank.types.pages import Paging


def scope_of(bank_id: str, request: Request, **more: Any) -> Scope:
    """The scope that a request's filter fields describe."""
    fields = {name: value for name, value in request if name in Filter.model_fields}
    wanted = parse(Filter, {**fields, **more})
    return Scope(bank_id, Conditions(wanted), wanted.as_of or datetime.now(UTC))


def values_of(scope: Scope) -> dict[str, Any]:
    """The parameters of a statement that holds the scope's conditions."""
    return {"bank": scope.bank_id, "now": scope.now}


def containing(text: str, *columns: ColumnElement[Any]) -> ColumnElement[bool]:
    return or_(*(each.icontains(text, autoescape=True) for each in columns)) if text else true()


def page(
    connection: Connection, ordered: Statement, paging: Paging, **values: Any
) -> tuple[Sequence[Record], dict[str, Any]]:
    """One page of rows, and the fields of `Paged` for it."""
    rows = connection.execute(ordered.limit(paging.limit).offset(paging.offset), values).all()
    total = paging.offset + len(rows)
    if len(rows) == paging.limit or (paging.offset and not rows):
        counting = select(func.count()).select_from(ordered.order_by(None).subquery())
        total = connection.execute(counting, values).scalar_one()
    return rows, {"total": total, "limit": paging.limit, "offset": paging.offset}
