"""The `sampling` section of a station's config."""

from pydantic import Field, PositiveInt

from edge_app.documents import Document


class SamplingSettings(Document):
    # The chance that a unit (a part, a coil, or a stretch of strip with no coil id) is kept.
    share: float = Field(0.01, ge=0, le=1)
    # A longer unit is kept as this many outcomes, picked at random from its whole length.
    frames_per_unit: PositiveInt = 20
    # At the quota, sampling pauses until the units are exported and cleared.
    quota_gb: float = Field(2, gt=0)
