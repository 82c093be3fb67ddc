"""What `export` and `wrap` made, and how they say it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from edge_app.model.bundle import Bundle, GraphName


@dataclass(frozen=True)
class Exported:
    bundle: Bundle
    errors: dict[GraphName, float]  # what each graph's check measured
    notes: dict[str, str] = field(default_factory=dict)  # by heading: what was chosen or assumed

    def lines(self) -> Iterator[str]:
        model = self.bundle.model
        yield f"Wrote {self.bundle.path}: {model.name}, {model.score_map} score map"
        rows = {"frames": self._frames(), "classes": ", ".join(model.classes)}
        if edges := model.preprocessing.edges:
            rows["edges"] = f"{edges.sides}, with a margin of {edges.margin} pixels"
        if model.budgets:
            rows["budgets"] = ", ".join(f"{count} {stage}" for stage, count in model.budgets)
        rows |= self.notes
        for name, error in self.errors.items():
            rows[name] = f"within {error:.3%} of {'the source model' if name == 'fp32' else 'fp32'}"
        for heading, text in rows.items():
            yield f"  {heading:8} {text}".replace("\n", f"\n{'':11}")
        yield f"Next: lineguard calibrate {self.bundle.path} DATA"

    def _frames(self) -> str:
        preprocessing = self.bundle.model.preprocessing
        size, tile = preprocessing.frame_size, "×".join(map(str, preprocessing.input_size))
        frames = f"{size[0]}×{size[1]}" if size else "of any size"
        if preprocessing.fit == "stretch":
            return f"{frames}, stretched to {tile}"
        if size is None:
            return f"{frames}, in tiles of {tile} and not resized to fit one"
        count = preprocessing.tile_count
        return f"{frames}, as {count} tile{'s' * (count > 1)} of {tile}"
