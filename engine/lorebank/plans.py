"""The steps of each kind of operation, and the chores that workers do between jobs."""

from lorebank.jobs.run import Plans
from lorebank.jobs.worker import Chore
from lorebank.retain.extract import EXTRACT
from lorebank.retain.index import INDEX
from lorebank.upkeep.refresh import REFRESH
from lorebank.upkeep.watch import watch_mental_models

PLANS: Plans = {
    "retain": (INDEX, EXTRACT),
    "extract": (INDEX, EXTRACT),
    "refresh_mental_model": REFRESH,
}

CHORES: tuple[Chore, ...] = (watch_mental_models,)
