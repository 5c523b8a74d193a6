"""Everyday English words that have a capital only because they open a sentence."""

import re

from lorebank.text.english import BASE_FORMS, STOP_WORDS, word_set

_ASIDES = STOP_WORDS | word_set("""
    absolutely according across actually agree agreed almost along already alright although always
    amazing among another anybody anyone anything anytime anyway anyways apparently around awesome
    basically besides btw bummer bye certainly cheers clearly congrats congratulations currently
    dang darn dear definitely despite earlier enough especially even eventually ever every everybody
    everyone everything exactly few finally fortunately fyi glad gonna goodbye gosh gotcha gotta
    hello hence hey hi hiya honestly hopefully however huh indeed instead kinda kudos lately later
    less let likewise lmao lol luckily many maybe meanwhile moreover mostly nah never nevertheless
    nobody none nope nothing now obviously often oh ok okay omg oof ooh oops originally otherwise
    ouch overall per perhaps phew please plus previously probably really recently regards sadly
    seriously several since somebody someone something sometimes soon sorry still sure thank thanks
    therefore though thus today together tomorrow tonight totally ugh uh um unfortunately unless
    unlike usually via wanna welcome well whatever whenever whoa within without woah woo woohoo wow
    yay yea yeah yep yes yesterday yet yikes yo yum yup
""")
_NOISE = re.compile(r"a*h[ah]+|ah|h*m{2,}|hm|aw+|o+h+")
_VERBS = word_set("""
    add allow appreciate ask avoid believe bet call cancel change check cherish click close consider
    contact count create delete deploy email enable enjoy ensure fix follow gather guess happen help
    hope imagine include install join last like listen look love mention miss move need next open
    order pick ping play prefer put read remember remind remove restart save seem set share sound
    start stay stop talk tell trust try turn update use visit wait walk want watch wish wonder work
    bring buy catch choose come drink eat feel find forget get give go hang hear hold keep know
    learn leave make meet pay run say see send speak spend take think write born
    one two three four five six seven eight nine ten
""")
_OTHERS = word_set("""
    access advice age air animal answer art balance beauty best better big book business car care
    cat challenge child city class code coffee cold community company confidence cool cost crazy
    creativity culture customer cute dance data day dinner dog dream easy education energy error
    evening event exercise experience failure faith family fantastic file film fine finger first
    food free freedom fresh friend friendship fun funny game goal good great growth guitar half
    happiness happy hard health history home house huge idea important incredible information job
    joy kid life little long lot lovely luck lucky lunch man memory moment money morning movie music
    name nature new news nice night note number old option pain part passion patience peace people
    perfect person pet photo picture place plan power practice pretty price problem production
    progress project proud quality question quick quite rain ready real reason research rest result
    right safety sale same school second security service short simple sleep small sport staff
    status step story stress stuff success summary super support sweet system team test thing third
    time ton total tough traffic travel trip true user warning water way weather week weekend woman
    wonderful word year yoga young spring summer autumn fall winter
""")


def is_aside(word: str) -> bool:
    """A greeting, an exclamation or a word of grammar: no name starts with one."""
    return word.lower() in _ASIDES or bool(word.istitle() and _NOISE.fullmatch(word[:20].lower()))


def is_verb(word: str) -> bool:
    """A verb or a count, or so it looks: few names start with one."""
    word = word.lower()
    listed = BASE_FORMS.get(word, word.removesuffix("s")) in _VERBS or word in _VERBS
    return listed or (len(word) > 5 and word.endswith(("ed", "ing")))


def is_everyday(word: str) -> bool:
    """Too common to be a name by itself, though it may start one, as in "Great Britain"."""
    word = word.lower()
    forms = {word, word.removesuffix("s"), word.replace("ies", "y"), BASE_FORMS.get(word, word)}
    abstract = len(word) > 7 and word.endswith(("tion", "sion", "ment", "ness", "ity", "ly"))
    return abstract or not forms.isdisjoint(_OTHERS) or is_aside(word) or is_verb(word)
