"""What a tool tells the model: its results, and its failures."""

from collections.abc import Callable, Sequence
from typing import Any

from agents import FunctionTool, RunContextWrapper, default_tool_error_function, function_tool
from agents.tool_context import ToolContext

from lorebank_client import InvalidInputError, LorebankError, render
from lorebank_client.binding import Binding, log
from lorebank_client.replies import Hit


def listing(hits: Sequence[Hit]) -> str:
    """The prompt block, with the ids that the delete tool takes."""
    return render(hit.model_copy(update={"text": f"{hit.text} (id {hit.id})"}) for hit in hits)


def as_tool(function: Callable[..., Any], name: str, bank: Binding) -> FunctionTool:
    """The model hears of each failure, so that it never takes an outage for an empty memory."""

    def explain(context: RunContextWrapper[Any], error: Exception) -> str:
        if not isinstance(error, LorebankError):
            return default_tool_error_function(context, error)
        if bank.strict and not isinstance(error, InvalidInputError):
            raise error
        given = context.tool_arguments[:160] if isinstance(context, ToolContext) else ""
        log.warning(
            "Lorebank could not %s(%r) in the bank %r: %s", name, given, bank.bank_id, error
        )
        return f"{name} failed: {error}"

    return function_tool(function, name_override=name, failure_error_function=explain)
