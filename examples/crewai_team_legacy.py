"""crewai_team.py for CrewAI 1.9.3."""

from crewai import Agent, Crew, Task

from lorebank_crewai import LorebankExternalMemory, LorebankReflectTool, LorebankStorage

storage = LorebankStorage(
    bank_id="newsroom",
    per_agent_banks=True,
    also_banks={"Writer": ["newsroom-researcher"]},
    half_life_days={"Researcher": 7},
)
memory = LorebankExternalMemory(storage=storage)
reflect = LorebankReflectTool(bank_id="newsroom-researcher", reflect_context="Writing a briefing")

researcher = Agent(role="Researcher", goal="Follow the news", backstory="Exacting.")
writer = Agent(role="Writer", goal="Brief the team", backstory="Terse.", tools=[reflect])
tasks = [
    Task(description="Research what is new in Rust.", expected_output="Findings", agent=researcher),
    Task(description="Write a briefing on Rust.", expected_output="A paragraph", agent=writer),
]
print(Crew(agents=[researcher, writer], tasks=tasks, external_memory=memory).kickoff())
