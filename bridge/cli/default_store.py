"""Finds a project's default store by the tokens stored in it, where its folder does not tell.

That is so for a store from before projects had folders, and for one whose file has moved.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bridge.config import Config, ConfigError, Source
from bridge.config.forward import SECRET_FILE
from bridge.config.projects import Project, data_folder, default_folders
from bridge.store.seam import StoreError
from bridge.store.sqlite.database import path_of


class Located(NamedTuple):
    source: Source
    config: Config
    notice: str | None = None  # what its user should know of a store that is new, or was found


class _Other(NamedTuple):
    folder: Path
    owner: Project | None


def locate(source: Source, config: Config) -> Located:
    """`config` is what `source` loads, with its tokens. Nothing is written."""
    project = source.project
    if config.names_data_dir or (config.data_dir, project) in default_folders(config.name):
        return Located(source, config)
    others = list(_other_stores(config))
    notice = None
    for other in others:
        if not _shares_a_token(config, other.folder):
            continue
        if _is_free(other.owner):
            return _at(source, config, other.folder, f"Going on with the store in {other.folder}.")
        notice = (
            f"The store in {other.folder} was made with the same token, but belongs to "
            f"{_describe(other.owner)}. This project has a store of its own, and starts from now. "
            f"If it takes the other's place, stop it and add --data-dir {other.folder}"
        )
    if not project.file and _has_only_a_secret(config):
        return _at(source, config, data_folder(), None)
    if not notice and any(_may_be_of(source, other) for other in others):
        notice = (
            "No store on this machine was made with this token, so it gets a new one and starts "
            "from now, with a signing secret of its own. If it replaces another token, it does not "
            "get what that one had yet to read or deliver: run once more with the old token for "
            "those events. The other stores are left as they are."
        )
    return Located(source, config, None if config.kafka else notice)


def load_store(source: Source) -> Config:
    """For commands that only read or move a store, and so work without ThreadPage's tokens."""
    config = source.load_store()
    if config.names_data_dir:
        return config
    with suppress(ConfigError):
        return config.stored_in(locate(source, source.load()).config.data_dir)
    if config.kafka or _has_store(config.name, config.data_dir):
        return config
    # Without a token, only the one store that can be meant will do.
    candidates = [other.folder for other in _other_stores(config) if _may_be_of(source, other)]
    if len(candidates) > 1 or (candidates and source.path):
        choices = "".join(f"\n  --data-dir {folder}" for folder in candidates)
        raise ConfigError(f"the token tells which store is meant: set it, or choose one:{choices}")
    return config.stored_in(candidates[0]) if candidates else config


def claim(located: Located) -> None:
    """From now on, the project finds its store without a search, and no other project takes it."""
    source, config, _ = located
    if config.names_data_dir or (config.kafka and not source.forward_to):
        return
    try:
        source.project.claim(config.data_dir, config.name)
    except OSError as error:
        raise ConfigError(
            f"cannot use {config.data_dir} ({error.strerror}); "
            "set data_dir to a folder that you can write to"
        ) from None


def is_new(config: Config) -> bool:
    """Whether it has an embedded store that is yet to be created."""
    return not config.kafka and not _has_store(config.name, config.data_dir)


def _at(source: Source, config: Config, folder: Path, notice: str | None) -> Located:
    return Located(replace(source, default_dir=folder), config.stored_in(folder), notice)


def _other_stores(config: Config) -> Iterator[_Other]:
    for folder, owner in default_folders(config.name):
        if _has_store(config.name, folder):
            yield _Other(folder, owner)


def _has_store(name: str, folder: Path) -> bool:
    return os.path.lexists(path_of(name, folder))


def _may_be_of(source: Source, other: _Other) -> bool:
    """Whether another token, or none, leaves it open that the store is this project's."""
    return other.owner is None or not (other.owner.file or source.path)


def _shares_a_token(config: Config, folder: Path) -> bool:
    from bridge.cli.stored import read_stored  # it imports most of the gateway

    try:
        stored = asyncio.run(read_stored(config.embedded().stored_in(folder)))
    except StoreError:  # it may be another project's, which must not stop this one
        return False
    return any(stored.has_token_of(feed) for feed in config.feeds.values())


def _is_free(owner: Project | None) -> bool:
    return owner is None or (owner.file is not None and not os.path.lexists(owner.file))


def _has_only_a_secret(config: Config) -> bool:
    """Forwards from Kafka left a signing secret and no store. The first to run again keeps it."""
    folder = data_folder()
    return (
        bool(config.kafka)
        and os.path.lexists(folder / SECRET_FILE)
        and not _has_store(config.name, folder)
        and (folder, None) in default_folders(config.name)
    )


def _describe(owner: Project | None) -> str:
    return str(owner.file) if owner and owner.file else "the gateway that runs without a file"
