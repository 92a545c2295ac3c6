"""The configuration: parsed once into frozen models, or refused with a `ConfigError`."""

from bridge.config.accounts import Account, Feed, Limits, RepeatWindow
from bridge.config.endpoints import EndpointSettings
from bridge.config.errors import ConfigError
from bridge.config.kafka import KafkaConfig, Sasl
from bridge.config.models import Config
from bridge.config.network import OAuth, Proxy, Tls
from bridge.config.operators import Operator, Role
from bridge.config.readers import ReaderSettings
from bridge.config.selection import Selection
from bridge.config.source import Source, load_file
from bridge.config.values import Address

__all__ = [
    "Account",
    "Address",
    "Config",
    "ConfigError",
    "EndpointSettings",
    "Feed",
    "KafkaConfig",
    "Limits",
    "OAuth",
    "Operator",
    "Proxy",
    "ReaderSettings",
    "RepeatWindow",
    "Role",
    "Sasl",
    "Selection",
    "Source",
    "Tls",
    "load_file",
]
