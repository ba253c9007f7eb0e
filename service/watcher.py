"""Loads the model folder, and loads it again when another model is published there."""

import asyncio
import ctypes
import gc
import logging
from pathlib import Path

from bitrec.model.runtime.cpus import available_cpus
from bitrec.model.runtime.errors import UserError
from bitrec.model.runtime.folder import read_manifest
from bitrec.model.runtime.recommender import Recommender
from bitrec.service import metrics
from bitrec.service.replica import Replica
from bitrec.service.settings import Settings
from bitrec.service.store.connection import StoreError

log = logging.getLogger(__name__)


def load(settings: Settings) -> Recommender:
    threads = max(1, available_cpus() // settings.workers)
    return Recommender.load(
        settings.model, settings.device, catalog_only=settings.catalog_only, threads=threads
    )


def settle_memory() -> None:
    """Free what is garbage now, and keep what is left out of later collections."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    # glibc would keep an old model's pages in the heap of whichever thread had loaded it.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


async def watch(settings: Settings, replica: Replica) -> None:
    """Follow the folder. The old model serves until the new one is warm, and on if it is bad."""
    seen, swapped = None, False
    while True:
        await asyncio.sleep(settings.poll_seconds)
        if swapped:  # by now, requests have let go of the old model
            settle_memory()
            swapped = False
        state = await asyncio.to_thread(_state, settings.model)
        if state == seen:
            continue
        seen = state
        try:
            swapped = await _swap(settings, replica)
        except Exception as error:
            metrics.MODEL_SWAPS.labels("refused").inc()
            unforeseen = None if isinstance(error, UserError) else error
            log.error("model refused", extra={"error": str(error)}, exc_info=unforeseen)
            continue
        if swapped:
            metrics.MODEL_SWAPS.labels("loaded").inc()
            log.info("model switched", extra={"model": replica.recommender.manifest.name})


async def _swap(settings: Settings, replica: Replica) -> bool:
    if await asyncio.to_thread(read_manifest, settings.model) == replica.recommender.manifest:
        return False
    recommender = await asyncio.to_thread(load, settings)
    while True:
        try:
            await replica.adopt(recommender)
            return True
        except StoreError:  # without the catalogue, it would list unavailable items
            await asyncio.sleep(settings.poll_seconds)


def _state(folder: Path) -> set[tuple[int, int, int]]:
    """Changes whenever a file does, so that a folder refused while half copied is tried again."""
    try:
        stats = [path.stat() for path in folder.iterdir()]
    except OSError:
        return set()
    return {(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats}
