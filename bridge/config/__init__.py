"""The configuration: parsed once into frozen models, or refused with a `ConfigError`."""

from bridge.config.endpoints import Endpoint, EndpointSettings, signing_key
from bridge.config.errors import ConfigError
from bridge.config.kafka import KafkaConfig, OAuth, Sasl, Tls
from bridge.config.models import Account, Config, Feed, Limits, RepeatWindow
from bridge.config.outlets import AgentEndpoint, ReaderSettings
from bridge.config.selection import Selection
from bridge.config.source import Source, load_file
from bridge.config.values import Address

__all__ = [
    "Account",
    "Address",
    "AgentEndpoint",
    "Config",
    "ConfigError",
    "Endpoint",
    "EndpointSettings",
    "Feed",
    "KafkaConfig",
    "Limits",
    "OAuth",
    "ReaderSettings",
    "RepeatWindow",
    "Sasl",
    "Selection",
    "Source",
    "Tls",
    "load_file",
    "signing_key",
]
