"""A crew that remembers. Run it with Rust, then with Go, then with "Rust against Go"."""

import sys

from crewai import Agent, Crew, Task

from lorebank_crewai import LorebankMemory

researcher = Agent(role="Researcher", goal="Assess programming languages", backstory="Exacting.")
task = Task(description="Research {topic}.", expected_output="Three findings", agent=researcher)
crew = Crew(
    agents=[researcher],
    tasks=[task],
    memory=LorebankMemory(bank_id="research-crew", mission="Compare programming languages"),
)
print(crew.kickoff(inputs={"topic": sys.argv[1]}))
