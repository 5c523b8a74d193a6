"""What callers send and get back. The HTTP API speaks these same models."""

from lorebank.types.banks import (
    Bank,
    BankPage,
    BankSettings,
    BankStats,
    BankUpdate,
    Clearing,
    Disposition,
    Health,
    TagCount,
)
from lorebank.types.catalog import (
    Document,
    DocumentDeletion,
    DocumentSummary,
    Entity,
    EntitySummary,
    MemoryDetail,
    MemoryListing,
    Retagging,
)
from lorebank.types.config import BankConfig
from lorebank.types.directives import Directive, DirectiveChange, DirectiveListing, NewDirective
from lorebank.types.filters import Filter
from lorebank.types.memory import Memory, TokenUsage
from lorebank.types.mental_models import (
    MentalModel,
    MentalModelChange,
    MentalModelListing,
    MentalModelVersion,
    NewMentalModel,
    Refreshing,
    Trigger,
)
from lorebank.types.operations import Operation, OperationListing, OperationPage
from lorebank.types.pages import Deletion, Listing, Page, Tagged, TaggedListing
from lorebank.types.recall import Hit, RecallRequest, RecallResult
from lorebank.types.reflect import ReflectRequest, ReflectResult
from lorebank.types.retain import Item, RetainRequest, RetainResult

__all__ = [
    "Bank",
    "BankConfig",
    "BankPage",
    "BankSettings",
    "BankStats",
    "BankUpdate",
    "Clearing",
    "Deletion",
    "Directive",
    "DirectiveChange",
    "DirectiveListing",
    "Disposition",
    "Document",
    "DocumentDeletion",
    "DocumentSummary",
    "Entity",
    "EntitySummary",
    "Filter",
    "Health",
    "Hit",
    "Item",
    "Listing",
    "Memory",
    "MemoryDetail",
    "MemoryListing",
    "MentalModel",
    "MentalModelChange",
    "MentalModelListing",
    "MentalModelVersion",
    "NewDirective",
    "NewMentalModel",
    "Operation",
    "OperationListing",
    "OperationPage",
    "Page",
    "RecallRequest",
    "RecallResult",
    "ReflectRequest",
    "ReflectResult",
    "Refreshing",
    "Retagging",
    "RetainRequest",
    "RetainResult",
    "TagCount",
    "Tagged",
    "TaggedListing",
    "TokenUsage",
    "Trigger",
]
