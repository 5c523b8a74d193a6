"""Reflect from end to end. Code recalls first, so an easy question costs one LLM call."""

from dataclasses import asdict

from lorebank.models.llm import LLM
from lorebank.reflect.asking import Asker, billed
from lorebank.reflect.brief import read_brief
from lorebank.reflect.consult import consult
from lorebank.reflect.evidence import Evidence
from lorebank.reflect.extractive import quote
from lorebank.reflect.reason import Reasoning
from lorebank.reflect.structure import check_schema, structured
from lorebank.services import Services
from lorebank.types.memory import TokenUsage
from lorebank.types.reflect import ReflectRequest, ReflectResult


def reflect(services: Services, bank_id: str, request: ReflectRequest) -> ReflectResult:
    if request.response_schema is not None:
        check_schema(request.response_schema, has_llm=services.llm is not None)
    evidence = Evidence(services, bank_id, request)
    if services.llm:
        result = _generate(services, services.llm, request, evidence)
    else:
        result = quote(services.embedder, request, evidence)
    result.notes += evidence.notes
    return result


def _generate(
    services: Services, llm: LLM, request: ReflectRequest, evidence: Evidence
) -> ReflectResult:
    scope, reach = evidence.scope, evidence.reach
    with services.database.read() as connection:
        brief = read_brief(connection, scope.bank_id, request)
        summaries = consult(connection, scope, request, evidence.hits)
    asker = Asker(llm, reach.evidence_tokens)
    with billed(services, scope.bank_id, asker.usage):
        result = Reasoning(asker, request, evidence, brief, summaries).answer(reach.rounds)
        if result.known and request.response_schema is not None:
            schema = request.response_schema
            result.structured_output = structured(asker, request.query, result, schema)
    result.usage = TokenUsage(**asdict(asker.usage))
    return result
