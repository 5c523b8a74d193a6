"""Any sequence of changes leaves a bank as a simple model of it says."""

import io
import uuid
from dataclasses import dataclass

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from forgetting import assert_consistent, entity, exported, id_of, previewed, stored

FIRMS = ["fernhill", "oakline", "brackwater"]


@dataclass
class Note:
    """A document of one passage, and its corrections after it."""

    firm: str
    versions: list[str]


class Bank(RuleBasedStateMachine):
    def __init__(self, memory):
        super().__init__()
        self.memory, self.bank, self.serial = memory, uuid.uuid4().hex, 0
        self.notes = {}
        self.groups = {}  # each known name, and the name that stands for its entity

    @initialize()
    def start(self):
        for document, firm in zip("abc", FIRMS, strict=True):
            self.retain(document, firm)

    @rule(document=st.sampled_from("abcd"), firm=st.sampled_from(FIRMS))
    def retain(self, document, firm):
        text = self.sentence(firm)
        self.memory.retain(self.bank, text, document_id=document, entities=[{"text": firm}])
        self.drop(document)
        self.notes[document] = Note(firm, [text])
        self.groups.setdefault(firm, firm)

    @precondition(lambda self: self.notes)
    @rule(data=st.data())
    def correct(self, data):
        note = self.notes[self.some_document(data)]
        text = self.sentence(note.firm)
        self.memory.correct(self.bank, self.id_of(note.versions[-1]), text, entities=[note.firm])
        note.versions.append(text)

    @precondition(lambda self: self.notes)
    @rule(data=st.data())
    def delete_document(self, data):
        document = self.some_document(data)
        assert self.forget(document_id=document).passages == len(self.notes[document].versions)
        self.drop(document)

    @precondition(lambda self: self.notes)
    @rule(data=st.data())
    def delete_memory(self, data):
        versions = self.notes[document := self.some_document(data)].versions
        assert self.forget(memory_id=self.id_of(versions.pop())).passages == 1
        if not versions:
            self.drop(document)

    @precondition(lambda self: self.notes)
    @rule(data=st.data())
    def delete_entity(self, data):
        group = self.groups[self.notes[self.some_document(data)].firm]
        self.forget(entity_id=entity(self.memory, self.bank, group))
        for document in [key for key, n in self.notes.items() if self.groups[n.firm] == group]:
            self.drop(document)

    @precondition(lambda self: len(set(self.groups.values())) > 1)
    @rule(data=st.data())
    def merge(self, data):
        kept, other, *_ = data.draw(st.permutations(sorted(set(self.groups.values()))))
        ids = [entity(self.memory, self.bank, name) for name in (kept, other)]
        self.memory.entities.merge(self.bank, ids[0], ids[1:])
        self.groups = {name: kept if was == other else was for name, was in self.groups.items()}

    @rule(in_place=st.booleans())
    def export_and_import(self, in_place):
        file = io.BytesIO(exported(self.memory, self.bank))
        self.bank = self.bank if in_place else uuid.uuid4().hex
        self.memory.import_bank(self.bank, file, replace=in_place)

    @invariant()
    def agrees_with_the_model(self):
        notes = self.notes.values()
        assert set(stored(self.memory, self.bank)) == {t for note in notes for t in note.versions}
        current = self.memory.recall(self.bank, "ordered", budget="low", strategies=["keyword"])
        assert {hit.text for hit in current.results} == {note.versions[-1] for note in notes}
        counts = {
            each.id: each.mention_count for each in self.memory.entities.list(self.bank).items
        }
        for name, group in self.groups.items():
            expected = sum(len(n.versions) for n in notes if self.groups[n.firm] == group)
            assert counts[entity(self.memory, self.bank, name)] == expected
        assert len(counts) == len(set(self.groups.values()))

    def teardown(self):
        assert_consistent(self.memory, self.bank)

    def sentence(self, firm):
        self.serial += 1
        return f"we ordered {self.serial} crates from {firm}."

    def some_document(self, data):
        return data.draw(st.sampled_from(sorted(self.notes)))

    def id_of(self, text):
        return id_of(self.memory, self.bank, text, "verbatim")

    def forget(self, **target):
        return previewed(self.memory.forget, self.memory, self.bank, **target)

    def drop(self, document):
        """An entity goes with its last mention, and its merges with it."""
        self.notes.pop(document, None)
        alive = {self.groups[note.firm] for note in self.notes.values()}
        self.groups = {name: group for name, group in self.groups.items() if group in alive}


def test_a_bank_behaves_as_its_model(memory):
    quick = settings(
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # shrinking against a database takes minutes
        max_examples=6,
        stateful_step_count=12,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Bank(memory), settings=quick)
