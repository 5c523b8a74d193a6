"""The steps of each kind of operation, and the chores that workers do between jobs."""

from lorebank.jobs.run import Plans
from lorebank.jobs.worker import Chore
from lorebank.retain.extract import EXTRACT
from lorebank.retain.index import INDEX

PLANS: Plans = {
    "retain": (INDEX, EXTRACT),
    "extract": (INDEX, EXTRACT),
}

CHORES: tuple[Chore, ...] = ()
