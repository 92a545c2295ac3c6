"""What every endpoint needs, whatever its kind: from the log to one receiver.

    reading --> queue --> send loop --> the kind's sender
       |          |
       '----------+--> checkpoint

`reading` takes events from the follower, `queue` decides what is sent when, and `send_loop` sends
it. A checkpoint commits the position with what was parked or given up.
"""

from bridge.delivery.send_loop import Attempt, OnAttempt
from bridge.delivery.shard_checkpoints import ShardCheckpoints
from bridge.delivery.sources import Sources
from bridge.delivery.state import backlog_of, merged, remains_of
from bridge.delivery.task import EndpointTask
from bridge.delivery.watermark import with_watermark

__all__ = [
    "Attempt",
    "EndpointTask",
    "OnAttempt",
    "ShardCheckpoints",
    "Sources",
    "backlog_of",
    "merged",
    "remains_of",
    "with_watermark",
]
