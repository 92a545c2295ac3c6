"""A delivery attempt as one line. What an event or a receiver wrote cannot steer the terminal."""

import structlog

from bridge.cli.display import plain
from bridge.delivery import Attempt

LONGEST_ANSWER = 200

log = structlog.get_logger()


def log_attempt(attempt: Attempt) -> None:
    message, answer = attempt.message, attempt.answer
    details = {
        "endpoint": attempt.endpoint,
        "type": plain(message.type),
        "id": plain(message.id),
        "status": answer.status,
        "ms": round(attempt.seconds * 1_000),
        "answer": plain(answer.text[:LONGEST_ANSWER]) or None,
    }
    write = log.info if answer.outcome == "delivered" else log.warning
    write(f"webhook {answer.outcome}", **{k: v for k, v in details.items() if v is not None})
