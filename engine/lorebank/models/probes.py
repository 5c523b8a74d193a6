"""Texts on which an export is calibrated, and others on which it is compared with its original."""

CALIBRATION = (
    "Yes!",
    "Who looks after the greenhouse on weekends?",
    "Marit waters the greenhouse on Saturdays, and her brother takes over when she travels.",
    "Invoice 2024-0117 for $3,480.50 was paid on 9 February; ref. AX_77/b (see ledger.csv).",
    "Oh wow, that's great news :) I can't wait to hear how the audition went. Call me tonight?",
    "The observatory, founded in 1887 by a guild of clockmakers, stands on a ridge above the town. "
    "Its refractor was the largest in the province until a storm destroyed the dome. Volunteers "
    "rebuilt it over eleven summers, and it now opens to schools during the winter term.",
    "def retry(job): return queue.put(job, delay=2 ** job.attempts)  # TimeoutError",
    "Der Zug nach Graz fällt heute aus. 会议改到星期四。",
)

QUESTIONS = ("When does the bakery open?", "why did the deploy fail")
PASSAGES = (
    "The bakery on Mill Lane opens at six, except on Sundays.",
    "Tuesday's deploy failed because a certificate had expired.",
    "Ok, thanks.",
    "Herons nest in colonies near water. Both parents feed the young, which fly after two months.",
)
