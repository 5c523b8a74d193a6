"""The server's log: warnings and errors, each with the fields that its event carries."""

import logging

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _WithFields(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (f"{key}={value!r}" for key, value in vars(record).items() if key not in _STANDARD)
        return " ".join((super().formatMessage(record), *fields))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_WithFields("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
