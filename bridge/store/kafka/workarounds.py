"""Mends what aiokafka 0.15.0 lacks. Importing this module changes it for the whole process."""

import logging

from aiokafka import errors
from aiokafka.protocol.metadata import MetadataRequest


class InvalidRecordError(errors.BrokerResponseError):
    errno = 87
    message = "INVALID_RECORD"


class UnsupportedCompressionError(errors.BrokerResponseError):
    errno = 76
    message = "UNSUPPORTED_COMPRESSION_TYPE"


class ProducerFencedError(errors.BrokerResponseError):
    errno = 90
    message = "PRODUCER_FENCED"


def metadata_request(topics: list[str]) -> MetadataRequest:
    """By default, asking about a topic lets the broker create it."""
    return MetadataRequest(topics, allow_auto_topic_creation=False)


# Unknown to aiokafka, these final refusals would read as errors that may pass.
for _error in (InvalidRecordError, UnsupportedCompressionError, ProducerFencedError):
    errors.kafka_errors[_error.errno] = _error
# It logs passwords and records at debug level. Causes are raised.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
