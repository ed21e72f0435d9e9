"""The table that `ptl adapt` prints, and what it means in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.workflows.inference.sweeps import is_clear_change

ALONE, BEHIND_LAYER, POSE_UNDONE = "model alone", "behind the layer", "true pose undone"
FINE_TUNED, CONTROL = "fine-tuned behind the layer", "augmentation alone, same time"
ROW_ORDER = (ALONE, BEHIND_LAYER, POSE_UNDONE, FINE_TUNED, CONTROL)


class Row(NamedTuple):
    """For each held-out image, whether the answer was right."""

    upright: np.ndarray
    angled: np.ndarray


@dataclass(frozen=True)
class Table:
    """Without labels, an answer counts as right if the model alone gives it for the upright image.

    A fixed camera whose own pictures have no labels is simulated at the pose that was fitted. Its
    `confidences` are the model's mean top score on those pictures, alone and behind the layer.
    """

    rows: Mapping[str, Row]
    has_labels: bool
    is_camera: bool = False
    confidences: tuple[float, float] | None = None

    def as_json(self) -> list[dict[str, Any]]:
        entries = []
        for name, row in self.rows.items():
            shares = {"upright": float(row.upright.mean()), "angled": float(row.angled.mean())}
            unlabelled = dict.fromkeys(shares) | {"agreement": shares}
            entries.append({"name": name} | (shares if self.has_labels else unlabelled))
        return entries

    def as_lines(self) -> list[str]:
        heading = "accuracy" if self.has_labels else "same answer as upright"
        width = max(map(len, [heading, *self.rows]))
        return [
            f"{heading:{width}}  upright   angled",
            *(
                f"{name:{width}}  {row.upright.mean():7.1%}  {row.angled.mean():7.1%}"
                for name, row in self.rows.items()
            ),
        ]

    @property
    def layer_helps(self) -> bool | None:
        """None if the camera is only simulated, which cannot show that its fitted pose is right."""
        if self.confidences:
            before, after = self.confidences
            return None if after > before else False
        return _gain(self.rows[ALONE].angled, self.rows[BEHIND_LAYER].angled) > 0

    def verdict(self) -> list[str]:
        """Say what the rows show. A difference counts only if it is clearly more than chance."""
        alone, behind = self.rows[ALONE], self.rows[BEHIND_LAYER]
        sentences = [self._of_the_layer()]
        if self.confidences:
            before, after = self.confidences
            change = f"the model's mean top score goes from {before:.0%} to {after:.0%}"
            doubt = "" if after > before else ", so the layer does not seem to help there"
            sentences.append(f"On the camera's own pictures, {change}{doubt}.")
        if self.is_camera:
            sentences.append("The layer undoes this one camera's pose, so use it for no other.")
        elif (cost := _gain(behind.upright, alone.upright)) > 0:
            effect = "costs {:.1f} points" if self.has_labels else "changes {:.1f}% of the answers"
            sentences.append(f"On upright images it {effect.format(cost)}.")
        if CONTROL in self.rows:
            lead = _gain(self.rows[CONTROL].angled, self.rows[FINE_TUNED].angled)
            outcome = f"{abs(lead):.1f} points {'better' if lead > 0 else 'worse'} than"
            sentences.append(
                f"With fine-tuning, the layer is {outcome if lead else 'not clearly better than'} "
                "the same time spent on augmentation alone."
            )
        return sentences

    def _of_the_layer(self) -> str:
        alone, behind = self.rows[ALONE].angled, self.rows[BEHIND_LAYER].angled
        gain = _gain(alone, behind)
        undone = self.rows[POSE_UNDONE].angled if POSE_UNDONE in self.rows else None
        possible = None if undone is None else _gain(alone, undone)
        if gain > 0 and self.confidences:
            return f"If the fitted pose is the camera's, the layer wins back {gain:.1f} points."
        if gain > 0:
            share = (
                f", {gain / possible:.0%} of what undoing the true pose does" if possible else ""
            )
            return f"The layer helps: it wins back {gain:.1f} points on angled images{share}."
        if gain < 0:
            return f"The layer does not help: it loses {-gain:.1f} more points on angled images."
        cause = f"its effect on these {len(alone):,} images is within chance"
        if possible is not None:
            cause += (
                ". More images or more --steps may change that"
                if possible > 0
                else ", and so is that of undoing the true pose"
            )
        return f"The layer does not help: {cause}."


def _gain(before: np.ndarray, after: np.ndarray) -> float:
    """Return the change in percentage points, or 0 if it may be chance."""
    return 100 * float(after.mean() - before.mean()) if is_clear_change(before, after) else 0.0
