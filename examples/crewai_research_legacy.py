"""crewai_research.py for CrewAI 1.9.3."""

import sys

from crewai import Agent, Crew, Task
from crewai.memory.external.external_memory import ExternalMemory

from lorebank_crewai import LorebankStorage

storage = LorebankStorage(bank_id="research-crew", mission="Compare programming languages")
researcher = Agent(role="Researcher", goal="Assess programming languages", backstory="Exacting.")
task = Task(description="Research {topic}.", expected_output="Three findings", agent=researcher)
crew = Crew(agents=[researcher], tasks=[task], external_memory=ExternalMemory(storage=storage))
print(crew.kickoff(inputs={"topic": sys.argv[1]}))
