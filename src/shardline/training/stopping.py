"""Early stopping, as a function of the history alone, so that a resumed run decides alike."""

from collections.abc import Mapping, Sequence

from shardline.config import EarlyStopping
from shardline.errors import ConfigError

History = Sequence[Mapping[str, float]]


def best_epoch(history: History, rule: EarlyStopping) -> int:
    """The last epoch, from 0, that beat the best before it by more than `min_delta`."""
    if rule.monitor not in history[0]:
        raise ConfigError(
            f"train.early_stopping.monitor is {rule.monitor!r}, and the metrics are: "
            f"{', '.join(history[0])}."
        )
    scores = [rule.sign * metrics[rule.monitor] for metrics in history]
    best = 0
    for epoch, score in enumerate(scores):
        if score > scores[best] + rule.min_delta:
            best = epoch
    return best


def should_stop(history: History, rule: EarlyStopping | None) -> bool:
    return bool(rule and history and len(history) - 1 - best_epoch(history, rule) >= rule.patience)
