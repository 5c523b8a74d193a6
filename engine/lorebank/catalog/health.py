"""Whether the engine can serve."""

from sqlalchemy import select

from lorebank.models.llm import OPENAI_MODEL
from lorebank.services import Services
from lorebank.types.banks import Health


def health_of(services: Services, *, worker: bool) -> Health:
    with services.database.glance() as connection:
        connection.execute(select(1))
    llm = (services.settings.llm_model or OPENAI_MODEL) if services.llm else None
    return Health(llm=llm, embedding_model=services.settings.embedding_model, worker=worker)
