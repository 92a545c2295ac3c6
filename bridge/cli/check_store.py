"""What `check` asks of the store. It creates nothing, and fences nobody."""

import os

from bridge.cli.left_behind import has_embedded_place, is_new_to, moving_advice
from bridge.cli.stored import Stored, read_stored
from bridge.config import Config, Source
from bridge.store import open_log
from bridge.store.kafka import Finding, diagnose
from bridge.store.seam import StoreError
from bridge.store.sqlite.database import path_of


async def examine_store(source: Source, config: Config) -> tuple[list[Finding], Stored]:
    if config.kafka:
        findings = await diagnose(config.name, config.kafka, config.topics, config.history)
    else:
        findings = [await _examine_embedded(config)]
    if any(finding.level == "error" for finding in findings):
        return findings, Stored({}, {})
    try:
        stored = await read_stored(config)
    except StoreError as error:
        failure = Finding("error", f"the feeds' stored subscriptions cannot be read: {error}")
        return [*findings, failure], Stored({}, {})
    if source.path and is_new_to(stored, config) and await has_embedded_place(config):
        findings.append(Finding("error", moving_advice(source, config)))
    return findings, stored


async def _examine_embedded(config: Config) -> Finding:
    folder, file = config.data_dir, path_of(config.name, config.data_dir)
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    remedy = "set data_dir to a folder that you can write to"
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        return Finding("error", f"{nearest} is not a writable folder; {remedy}")
    if not file.exists():
        return Finding("ok", f"the embedded store will be created in {folder}")
    if not os.access(file, os.R_OK | os.W_OK):
        return Finding("error", f"{file} is not writable; change its owner, or {remedy}")
    try:
        async with open_log(config) as log:
            await log.extents(config.own_topics.state)
    except StoreError as error:
        return Finding("error", str(error))
    return Finding("ok", f"the embedded store in {folder} is usable")
