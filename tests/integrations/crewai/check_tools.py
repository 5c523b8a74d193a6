"""The search, save and reflect tools."""

from crews import crew, held, memory, passages, seed, seed_words, task, words_in

from lorebank_crewai import LorebankReflectTool, LorebankSaveTool, LorebankSearchTool
from scripted import ToolCall

FINDING = "The code word of the harbour is CATFISH."
QUESTION = {"query": "What is the code word of the harbour?"}
SEARCH = ToolCall("lorebank_search", QUESTION)


def test_the_reflect_tools_answer_reaches_the_agent(cast, bank):
    seed(bank, FINDING)
    tool = LorebankReflectTool(bank_id=bank, budget="mid", reflect_context="A memo for the board")
    crew(task(cast.agent("Scout", ToolCall("lorebank_reflect", QUESTION), tools=[tool]))).kickoff()

    assert cast.tool_results("Scout") == [f"On reflection, for the board: {FINDING}"]


def test_a_save_has_its_category_importance_and_entity_and_is_found_at_once(cast, bank):
    details = {"category": "finding", "importance": 2.5, "entity": "Port Quill"}
    save = ToolCall("lorebank_save", {"content": FINDING, **details})
    tools = [LorebankSearchTool(bank_id=bank), LorebankSaveTool(bank_id=bank, tags=["log"])]
    crew(task(cast.agent("Scout", SEARCH, save, SEARCH, tools=tools)), cache=True).kickoff()

    before, _, after = cast.tool_results("Scout")
    assert (words_in(before), words_in(after)) == (set(), {"CATFISH"})
    (saved,) = passages(bank)
    assert (saved["category"], saved["importance"], saved["tags"]) == ("finding", 2.5, ["log"])
    assert "Port Quill" in saved["entities"]


def test_each_search_tool_has_its_own_limit_and_half_life(cast, bank):
    seed(bank, FINDING, days_ago=90, importance=2)
    seed(bank, "Sailors say that the harbour's code word is DOGFISH.")
    news = LorebankSearchTool(bank_id=bank, name="news", limit=1, half_life_days=2)
    archive = LorebankSearchTool(bank_id=bank, name="archive", limit=1)
    calls = ToolCall("news", QUESTION), ToolCall("archive", QUESTION)
    crew(task(cast.agent("Scout", *calls, tools=[news, archive]))).kickoff()

    assert [words_in(text) for text in cast.tool_results("Scout")] == [{"DOGFISH"}, {"CATFISH"}]


def test_agents_that_share_a_tool_search_their_own_banks(cast, bank):
    seed_words(bank, scout="CATFISH", pilot="DOGFISH")
    tools = [LorebankSearchTool(bank_id=bank, per_agent_banks=True)]
    tasks = [task(cast.agent(role, SEARCH, tools=tools)) for role in ("Scout", "Pilot")]
    crew(*tasks, cache=True).kickoff_for_each([{}])

    assert words_in(*cast.prompts("Scout")) == {"CATFISH"}
    assert words_in(*cast.prompts("Pilot")) == {"DOGFISH"}


def test_what_a_tool_found_is_not_saved_again(cast, bank):
    seed(f"other{bank}", FINDING)
    tools = [LorebankSearchTool(bank_id=f"other{bank}"), LorebankSaveTool(bank_id=bank)]
    save = ToolCall("lorebank_save", {"content": FINDING})
    crew(task(cast.agent("Scout", SEARCH, save, FINDING, tools=tools)), **memory(bank)).kickoff()

    assert "Not saved" in cast.tool_results("Scout")[1]
    assert not held(bank)


def test_with_the_server_down_the_tools_tell_the_agent(cast, bank, nowhere):
    kinds = LorebankSearchTool, LorebankSaveTool, LorebankReflectTool
    tools = [kind(bank_id=bank, client=nowhere) for kind in kinds]
    save = ToolCall("lorebank_save", {"content": FINDING})
    calls = SEARCH, save, ToolCall("lorebank_reflect", QUESTION)

    assert crew(task(cast.agent("Scout", *calls, tools=tools))).kickoff().raw == "Done."
    assert ["failed" in text for text in cast.tool_results("Scout")] == [True] * 3
