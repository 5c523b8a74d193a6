"""A bank for each agent. The writer also reads the researcher's bank, and can reflect on it."""

from crewai import Agent, Crew, Task

from lorebank_crewai import LorebankMemory, LorebankReflectTool

memory = LorebankMemory(
    bank_id="newsroom",
    per_agent_banks=True,
    also_banks={"Writer": ["newsroom-researcher"]},
    half_life_days={"Researcher": 7},
)
reflect = LorebankReflectTool(bank_id="newsroom-researcher", reflect_context="Writing a briefing")

researcher = Agent(role="Researcher", goal="Follow the news", backstory="Exacting.")
writer = Agent(role="Writer", goal="Brief the team", backstory="Terse.", tools=[reflect])
tasks = [
    Task(description="Research what is new in Rust.", expected_output="Findings", agent=researcher),
    Task(description="Write a briefing on Rust.", expected_output="A paragraph", agent=writer),
]
print(Crew(agents=[researcher, writer], tasks=tasks, memory=memory).kickoff())
