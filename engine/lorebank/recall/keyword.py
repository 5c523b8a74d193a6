"""The keyword strategy: BM25 over one bank's postings."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import BigInteger, Double, Text, bindparam, cast, func, select, true

from lorebank.recall.probe import Probe
from lorebank.store.scope import Conditions
from lorebank.store.sql import BANK, Statement, rows_of
from lorebank.store.tables import postings

K1 = 1.2
B = 0.75
MAX_TERMS = 48
COMMON = 1000  # only a term that more memories have than this may be pruned
POSTINGS = 4000  # and only once the rarer terms have this many postings between them


class Match(NamedTuple):
    bm25: float
    terms: int
    """A bit for each of the searched terms that the memory has."""


class Keywords(NamedTuple):
    matches: dict[str, Match]
    """Best first."""
    idfs: dict[str, float]
    """The searched terms, in the order of their bits."""


def search(probe: Probe) -> Keywords:
    bank = probe.bank
    idfs = {term: bank.idf(bank.holders[term]) for term in prune(bank.holders)}
    if not idfs:
        return Keywords({}, {})
    rows = probe.run(
        _statement,
        terms=list(idfs),
        idfs=list(idfs.values()),
        bits=[1 << number for number in range(len(idfs))],
        per_term=K1 * B / bank.mean_length,
        depth=probe.effort.depth,
    )
    return Keywords({key: Match(bm25, bits) for key, bm25, bits in rows.all()}, idfs)


def prune(holders: Mapping[str, int]) -> list[str]:
    """The terms worth their postings, rarest first. The rarest is always one of them."""
    kept: list[str] = []
    total = 0
    for term in sorted(holders, key=lambda term: (holders[term], term))[:MAX_TERMS]:
        total += holders[term]
        if kept and holders[term] > COMMON and total > POSTINGS:
            break
        kept.append(term)
    return kept


def _statement(conditions: Conditions) -> Statement:
    wanted = rows_of(term=Text, idf=Double, bit=BigInteger)
    of_term = select(postings.c.memory_id, postings.c.frequency, postings.c.length).where(
        postings.c.bank_id == BANK, postings.c.term == wanted.c.term
    )
    posting = of_term.offset(0).lateral()
    frequency = cast(posting.c.frequency, Double)
    norm = bindparam("per_term", type_=Double) * posting.c.length + K1 * (1 - B)
    bm25 = func.sum(wanted.c.idf * frequency * (K1 + 1) / (frequency + norm)).label("bm25")
    ranked = (
        select(posting.c.memory_id, bm25, func.bit_or(wanted.c.bit).label("bits"))
        .select_from(wanted.join(posting, true()))
        .group_by(posting.c.memory_id)
        .order_by(bm25.desc(), posting.c.memory_id.desc())
        .offset(0)
        .subquery()
    )
    return (
        select(ranked)
        .select_from(ranked.join(conditions.admit(ranked.c.memory_id), true()))
        .order_by(ranked.c.bm25.desc(), ranked.c.memory_id.desc())
        .limit(bindparam("depth"))
    )
