"""A small check of recall's quality, on text that no weight was fitted to. Model-labelled."""

import pytest

APRIL = [
    "Wren: Morning! Did the new loom ever turn up?",
    "Joss: It came on Tuesday, two weeks late and missing a pedal.",
    "Wren: Typical. Who did you order it from?",
    "Joss: Harrow & Finch. Never again.",
    "Wren: I've signed up for an evening class in bookbinding.",
    "Joss: Lovely! Where do they hold it?",
    "Wren: In the cellar of the old customs house.",
    "Joss: My knee is still bad, so I swim now rather than run.",
]
AUGUST = [
    "Joss: How was the holiday?",
    "Wren: Wet. We camped on Skye and the tent collapsed twice.",
    "Joss: I sold eleven blankets at the fair last weekend.",
    "Wren: That's a record! What will you do with the money?",
    "Joss: It all goes towards a van.",
    "Wren: My sister Talia had twins yesterday, a boy and a girl.",
    "Joss: Congratulations! I adopted a greyhound, by the way. He is called Bobbin.",
    "Wren: I've given up coffee, and I'm unbearable.",
]
ARTICLES = [
    "Harrow & Finch\nHarrow & Finch makes weaving equipment. It was founded by Edda Marsh.",
    "Edda Marsh\nEdda Marsh is an engineer who was born in Whitby and trained in Leeds.",
    "Corvane Mill\nCorvane Mill spins wool. It draws its power from the River Aldwen.",
    "River Aldwen\nThe Aldwen rises on Stag Fell and runs for 41 kilometres to the sea.",
    "Pellam Dyeworks\nPellam Dyeworks was founded in 1880, and is known for its indigo.",
    "River Osk\nThe Osk is a slow river, 90 kilometres long, that floods each spring.",
    "Tam Ferrier\nTam Ferrier is a painter who was born in Perth.",
]
QUESTIONS = {
    "Which company supplied Joss's loom?": APRIL[3],
    "When did the loom arrive?": APRIL[1],
    "Where is Wren's bookbinding class?": APRIL[6],
    "What exercise does Joss do?": APRIL[7],
    "Where did Wren go on holiday?": AUGUST[1],
    "What is Joss saving for?": AUGUST[4],
    "What pet does Joss have?": AUGUST[6],
    "What family news did Wren have in August?": AUGUST[5],
    "What did Wren start in April?": APRIL[4],
    "Where was the founder of Harrow & Finch born?": ARTICLES[1],
    "How long is the river that powers Corvane Mill?": ARTICLES[3],
    "Who is known for indigo?": ARTICLES[4],
}


@pytest.fixture(scope="module")
def places(memory):
    for texts, month in ((APRIL, 4), (ARTICLES, 6), (AUGUST, 8)):
        memory.retain("quality", texts, timestamp=f"2024-0{month}-18T09:00Z")

    def place(query, **options):
        found = memory.recall("quality", query, query_timestamp="2024-09-01", **options).results
        return [*(hit.text for hit in found), QUESTIONS[query]].index(QUESTIONS[query]) + 1

    return lambda **options: [place(query, **options) for query in QUESTIONS]


def mrr(places):
    return sum(1 / place for place in places) / len(places)


@pytest.mark.parametrize("budget", ["low", "mid", "high"])
def test_the_answers_come_near_the_top(places, budget):
    found = places(budget=budget)
    assert sum(place <= 3 for place in found) >= 9, found
    assert max(found) <= 8, found
    assert mrr(found) > 0.6, found


@pytest.mark.parametrize("strategy", ["semantic", "keyword"])
def test_the_strategies_together_beat_one_alone(places, strategy):
    assert mrr(places(budget="low")) > mrr(places(budget="low", strategies=[strategy]))
