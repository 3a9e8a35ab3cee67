"""Model files and checkpoints, for any estimator."""

from dclassify.store.checkpoint import Checkpoint, Checkpointed, open_checkpoint
from dclassify.store.codec import storable
from dclassify.store.fingerprint import fingerprint
from dclassify.store.model_file import load, save

__all__ = [
    "Checkpoint",
    "Checkpointed",
    "fingerprint",
    "load",
    "open_checkpoint",
    "save",
    "storable",
]
