"""What the trainer does beside its steps."""

from raypan.training.callbacks.checkpoint import CheckpointCallback
from raypan.training.callbacks.collapse import CollapseCallback
from raypan.training.callbacks.tracking import TrackingCallback
from raypan.training.callbacks.validation import ValidationCallback

# In the order of their calls. A run that gives up on a collapse is validated once more.
CALLBACKS = TrackingCallback, CheckpointCallback, CollapseCallback, ValidationCallback
