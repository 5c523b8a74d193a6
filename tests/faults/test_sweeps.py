"""No operation is left without a job, and none is kept for ever."""

import pytest

from lorebank import ConflictError, Lorebank
from lorebank.jobs import sweeps
from support import sql


@pytest.fixture(scope="module")
def idle(new_database, models):
    with Lorebank(database_url=new_database(), worker=False, **models) as engine:
        yield engine


def age(engine, bank, operation_id, status, days):
    change = "UPDATE operations SET status = %s, updated_at = now() - %s * interval '1 day'"
    sql(engine, change + " WHERE bank_id = %s AND id = %s", status, days, bank, operation_id)


def test_old_operations_go_unless_work_waits_for_them(idle, bank):
    ages = {"completed": (6, 8), "failed": (89, 91), "cancelled": (89, 91), "pending": (400,)}
    for status, each in ages.items():
        for days in each:
            idle.retain(bank, f"crate {days} is {status}.", operation_id=f"{status}-{days}")
            age(idle, bank, f"{status}-{days}", status, days)
    idle.retain(bank, "the mill is shut.", operation_id="undone", run_async=True)
    age(idle, bank, "undone", "failed", 400)
    memories = idle.memories.list(bank).total
    sweeps.prune(idle._services)
    left = {each.id for each in idle.operations.list(bank).operations}
    assert left == {"completed-6", "failed-89", "cancelled-89", "pending-400", "undone"}
    assert idle.memories.list(bank).total == memories


def test_a_pruned_operations_id_is_free_again_and_replaces_nothing(idle, bank):
    idle.retain(bank, "the mill is shut.", operation_id="once")
    with pytest.raises(ConflictError):
        idle.retain(bank, "the tram is new.", operation_id="once")
    age(idle, bank, "once", "completed", 8)
    sweeps.prune(idle._services)
    idle.retain(bank, "the tram is new.", operation_id="once")
    assert idle.documents.list(bank).total == 2


def test_an_operation_whose_job_is_stranded_gets_one_more(idle, bank):
    jobs = "procrastinate_jobs WHERE args->>'bank_id' = %s"
    for name in ("stranded", "sound"):
        idle.retain(bank, f"the boat is {name}.", operation_id=name, run_async=True)
    sql(idle, f"DELETE FROM {jobs} AND args->>'operation_id' = 'stranded'", bank)
    for _ in range(2):
        sweeps.requeue_jobless(idle._services)
    queued = sql(idle, f"SELECT args->>'operation_id' FROM {jobs}", bank)
    assert sorted(queued) == [("sound",), ("stranded",)]
