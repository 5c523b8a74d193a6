"""The steps of each kind of operation, and the chores that workers do between jobs."""

from lorebank.jobs.run import Plans
from lorebank.jobs.worker import Chore
from lorebank.retain.extract import EXTRACT
from lorebank.retain.index import INDEX
from lorebank.upkeep.evict import EVICT, schedule_evictions
from lorebank.upkeep.reembed import REEMBED
from lorebank.upkeep.refresh import REFRESH
from lorebank.upkeep.trim import REINDEX
from lorebank.upkeep.watch import watch_mental_models

PLANS: Plans = {
    "retain": (INDEX, EXTRACT),
    "extract": (INDEX, REINDEX, EXTRACT),
    "refresh_mental_model": REFRESH,
    "reindex": (REINDEX,),
    "evict": (EVICT,),
    "reembed": (REINDEX, *REEMBED),
    "import": (INDEX, REINDEX, *REEMBED),
}

CHORES: tuple[Chore, ...] = (
    schedule_evictions,
    watch_mental_models,
)
