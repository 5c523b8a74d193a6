"""A bank seen whole: as a graph of entities, and along time."""

from datetime import datetime

from pydantic import ConfigDict, Field

from lorebank.types.catalog import EntitySummary, Link
from lorebank.types.fields import Label, Moment, Reply, Request


class GraphRequest(Request):
    model_config = ConfigDict(extra="forbid")

    entity_id: Label | None = None
    """Give this entity and those most often named with it, and not the bank's most mentioned."""
    limit: int = Field(50, ge=1, le=150)
    """The most entities to give."""


class GraphNode(EntitySummary):
    x: float
    """With `y`, a place to draw it at, from -1 to 1."""
    y: float


class GraphLink(Reply):
    source: str
    target: str
    count: int
    """How many current memories name both, among a sample of each entity's."""


class Graph(Reply):
    nodes: list[GraphNode]
    links: list[GraphLink]
    """Each entity's strongest, and all those of `entity_id`."""
    total: int
    """How many entities the bank has."""


class TimelineRequest(Request):
    model_config = ConfigDict(extra="forbid")

    entity_id: Label | None = None
    """Only the memories that name this entity."""
    start: Moment | None = None
    """With `end`, bounds when things were said and superseded."""
    end: Moment | None = None


class TimelineBucket(Reply):
    start: datetime
    said: int
    superseded: int


class TimelineChange(Reply):
    at: datetime
    old: Link
    new: Link


class Timeline(Reply):
    start: datetime | None
    """With `end`, the first and last time that a memory was said or superseded, if any was."""
    end: datetime | None
    buckets: list[TimelineBucket]
    """Equal parts of that time."""
    changes: list[TimelineChange]
    """The last 200 supersessions, newest first."""
