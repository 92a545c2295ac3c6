"""A delivery attempt as one line. What an event or a receiver wrote cannot steer the terminal."""

import structlog

from bridge.endpoints import Attempt

LONGEST_ANSWER = 200

log = structlog.get_logger()


def log_attempt(attempt: Attempt) -> None:
    message, answer = attempt.message, attempt.answer
    details = {
        "endpoint": attempt.endpoint,
        "type": _printable(message.type),
        "id": _printable(message.id),
        "status": answer.status,
        "ms": round(attempt.seconds * 1_000),
        "answer": _printable(answer.text[:LONGEST_ANSWER]) or None,
    }
    write = log.info if answer.outcome == "delivered" else log.warning
    write(f"webhook {answer.outcome}", **{k: v for k, v in details.items() if v is not None})


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
