"""English word lists."""


def word_set(words: str) -> frozenset[str]:
    """The words of a list that is written as running text."""
    return frozenset(words.split())


STOP_WORDS = word_set("""
    a about above after again against all also am an and any are as at be because been before being
    below between both but by can cannot could did do does doing done during each either else for
    from had has have having he her here hers herself him himself his how i if in into is it its
    itself just may me might mine more most much must my myself neither no nor not of off on once
    only onto or other ought our ours ourselves out over shall she should so some such than that the
    their theirs them themselves then there these they this those through to too under until up upon
    us very was we were what when where whether which while who whom whose why will with would you
    your yours yourself yourselves
""")

NAMES_LIKE_STOP_WORDS = word_set("US IT WHO AM May Will")
"""Spelt just so, these are content."""

_IRREGULAR = """
    arise:arose,arisen awake:awoke,awoken beat:beaten become:became begin:began,begun bend:bent
    bite:bitten bleed:bled blow:blew,blown break:broke,broken breed:bred bring:brought build:built
    burn:burnt buy:bought catch:caught choose:chose,chosen come:came creep:crept deal:dealt dig:dug
    draw:drew,drawn dream:dreamt drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen
    feed:fed feel:felt fight:fought find:found flee:fled fly:flew,flown forbid:forbade,forbidden
    forget:forgot,forgotten forgive:forgave,forgiven freeze:froze,frozen get:got,gotten
    give:gave,given go:went,gone,goes grow:grew,grown hang:hung hear:heard hide:hid,hidden hold:held
    keep:kept kneel:knelt know:knew,known lay:laid lead:led leap:leapt learn:learnt leave:left
    lend:lent light:lit lose:lost make:made mean:meant meet:met mistake:mistook,mistaken
    overcome:overcame oversee:oversaw,overseen pay:paid rebuild:rebuilt rewrite:rewrote,rewritten
    ride:rode,ridden ring:rang,rung rise:risen run:ran say:said see:saw,seen seek:sought sell:sold
    send:sent shake:shook,shaken shine:shone shoot:shot show:shown shrink:shrank,shrunk
    sing:sang,sung sink:sank,sunk sit:sat sleep:slept slide:slid speak:spoke,spoken speed:sped
    spend:spent spin:spun stand:stood steal:stole,stolen stick:stuck sting:stung strike:struck
    swear:swore,sworn sweep:swept swim:swam,swum swing:swung take:took,taken teach:taught
    tear:tore,torn tell:told think:thought throw:threw,thrown undergo:underwent,undergone
    understand:understood wake:woke,woken wear:wore,worn weave:wove,woven weep:wept win:won
    withdraw:withdrew,withdrawn write:wrote,written
    analysis:analyses calf:calves child:children crisis:crises criterion:criteria foot:feet
    goose:geese grandchild:grandchildren half:halves index:indices knife:knives loaf:loaves man:men
    matrix:matrices mouse:mice person:people scarf:scarves shelf:shelves thief:thieves tooth:teeth
    wife:wives wolf:wolves woman:women
"""
BASE_FORMS = {
    form: base
    for base, forms in (entry.split(":") for entry in _IRREGULAR.split())
    for form in forms.split(",")
}
"""The irregular forms that a stemmer cannot bring back to their base."""
