import numpy as np
import pytest
from scipy import ndimage

from edge_app.inspection.frame import Frame
from edge_app.inspection.score_map import ScoreMap
from edge_app.inspection.verdicts import Result, Verdict
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.model.preprocessing import Layout, Preprocessing
from edge_app.sources.simulator import SimulatedStrip
from edge_app.system.errors import LineguardError, Reason
from tests.stand_ins import contrast_bundle, set_thresholds

SOUND = SimulatedStrip(defect_rate=0).frame(0)[0]


@pytest.fixture
def bundle(tmp_path):
    return set_thresholds(contrast_bundle(tmp_path / "bundle"))


def inspect(bundle, pixels):
    with Inspector.open(bundle.path) as inspector:
        return inspector.inspect(pixels, inspector.profile("fnr-0.1"))


def test_a_sound_frame_passes_and_a_marked_one_is_rejected(bundle):
    assert inspect(bundle, SOUND).verdict is Verdict.PASS
    marked = SOUND.copy()
    marked[50:90, 300:305] = 20
    result = inspect(bundle, marked)
    assert result.verdict is Verdict.REJECT
    assert result.flagged[52:88, 300:305].all()
    assert result.defects[0].box == pytest.approx((300, 50, 5, 40), abs=2)


def noise(level, spread):
    return np.random.default_rng(0).normal(level, spread, SOUND.shape).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (np.zeros_like(SOUND), Reason.COVERED),
        (noise(6, 3), Reason.COVERED),
        (np.full_like(SOUND, 128), Reason.COVERED),
        (noise(270, 8), Reason.BLOWN_OUT),
        (SOUND[:100], Reason.WRONG_SIZE),
        (SOUND.astype(np.float32), Reason.WRONG_FORMAT),
        (Frame(None), Reason.UNREADABLE),
    ],
)
def test_a_frame_that_shows_no_surface_never_passes(bundle, frame, reason):
    result = inspect(bundle, frame)
    assert (result.verdict, result.fault.reason) == (Verdict.NOT_INSPECTED, reason)


@pytest.mark.parametrize("score", [np.nan, np.inf, -1.5, 1.5])
@pytest.mark.parametrize("summarised", [False, True])
def test_one_invalid_score_is_enough_not_to_pass(bundle, monkeypatch, score, summarised):
    scores = np.zeros((1, *SOUND.shape), np.float32)
    scores[0, 7, 7] = score
    outputs = {"scores": scores}
    if summarised:  # by a runtime whose minimum and maximum skip a NaN
        outputs = {"summary": np.array([np.nanmin(scores), np.nanmax(scores), scores.sum()])}
    monkeypatch.setattr(Inspector, "_collect", lambda self, pending: [outputs])
    assert inspect(bundle, SOUND).fault.reason is Reason.INVALID_SCORE


@pytest.mark.parametrize("seed", range(12))
def test_verdicts_agree_with_the_definition_on_coarse_tiled_maps(tmp_path, seed):
    random = np.random.default_rng(seed)
    layout = Preprocessing(frame_size=None, input_size=(64, 48), overlap=8).layout((150, 70))
    outputs = [{"scores": random.random((1, 12, 16), np.float32) ** 6} for _ in layout.tiles]
    scores = ScoreMap.from_outputs(layout, outputs)
    threshold = np.sort(scores.values, None)[-random.integers(1, 200)]  # equal to a score
    min_area = int(random.integers(1, 14))
    bundle = set_thresholds(
        contrast_bundle(tmp_path / "b"), {("fnr", 0.1): threshold}, min_area=min_area
    )
    result = Result.of(Frame(None), scores, Inspector.open(bundle.path).profile(), ())

    flagged = scores.values >= threshold
    areas = np.bincount(ndimage.label(flagged, np.ones((3, 3)))[0].ravel())[1:]
    assert np.array_equal(result.flagged, flagged)
    assert result.flagged_pixels == flagged.sum()
    assert [d.area for d in result.defects] == sorted(areas[areas >= min_area], reverse=True)
    assert (result.verdict is Verdict.REJECT) == (areas.max() >= min_area)


@pytest.mark.parametrize("seed", range(40))
def test_a_guard_agrees_with_the_definition(guarded, seed):
    random = np.random.default_rng(seed)
    layout = Preprocessing(frame_size=None, input_size=(64, 48), overlap=8).layout((150, 70))
    maps = random.random((len(layout.tiles), 1, 12, 16), np.float32) ** 6
    scores = ScoreMap.from_outputs(layout, [{"scores": each} for each in maps])
    values, min_area = scores.values, int(random.choice([1, 1, 3, 9]))
    ranked = np.append(np.sort(values, None), [np.float32(1)] * 3)
    low, high = sorted(ranked[-random.choice([1, 4, 10, 40, 200, 1500], 2)].tolist())
    profile = guarded.model_copy(
        update={
            "goal": guarded.goal.model_copy(update={"min_area": min_area}),
            "pass_below": low,
            "reject_from": high if seed % 5 else None,
        }
    )
    result = Result.of(Frame(None), scores, profile, ())

    def stopping(threshold):
        numbers = ndimage.label(values >= threshold, np.ones((3, 3)))[0]
        return (np.bincount(numbers.ravel())[numbers] >= min_area) & (numbers > 0)

    verdict = "REJECT" if seed % 5 and stopping(high).any() else "REVIEW"
    assert result.verdict.value == (verdict if stopping(low).any() else "PASS")
    numbers = ndimage.label(values >= min(low, 0.5), np.ones((3, 3)))[0]
    listed = np.unique(numbers[stopping(low)])
    areas = sorted(np.bincount(numbers.ravel())[listed], reverse=True)
    assert [defect.area for defect in result.defects] == areas[:100]
    assert np.array_equal(result.defect_mask, np.isin(numbers, listed) if areas else None)
    assert np.array_equal(result.flagged, values >= profile.threshold)
    assert result.flagged_pixels == (result.flagged.sum() if areas else 0)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    thresholds = {
        ("fnr", 0.01): 2**-20,
        ("guard", 0.2): (0.9, 0.95, 0.25),
        ("guard", 0.1): (0.75, 0.95, 2**-13),
    }
    bundle = set_thresholds(contrast_bundle(tmp_path_factory.mktemp("guard") / "b"), thresholds)
    with Inspector.open(bundle.path) as inspector:
        return inspector.profile()


def test_the_default_is_the_guard_of_the_lowest_alpha(guarded):
    assert guarded.name == "guard-0.1"


def test_a_pass_joins_its_tiles_only_when_its_flagged_set_is_read(bundle, guarded, monkeypatch):
    with Inspector.open(bundle.path) as inspector, monkeypatch.context() as patch:
        patch.delattr(Layout, "stitch")
        result = inspector.inspect(SOUND, guarded)
        assert (result.to_json()["verdict"], result.defect_mask) == ("PASS", None)
    assert result.flagged.any()


def test_defects_take_their_class_from_the_tile_that_owns_them(bundle):
    layout = Preprocessing(frame_size=None, input_size=(64, 64), overlap=8).layout((120, 64))
    outputs = [{"scores": np.zeros((1, 64, 64), np.float32)} for _ in layout.tiles]
    outputs[0]["scores"][0, 10:20, 10:20] = outputs[1]["scores"][0, 40:44, 40:44] = 1
    outputs[0]["classes"] = np.zeros((1, 2, 8, 8), np.float32)
    outputs[0]["classes"][0, 1, :4, :4] = 1
    outputs[1]["detections"] = np.array(
        [[0, 0, 9, 9, 0.9, 2], [39, 39, 45, 45, 0.5, 1]], np.float32
    )
    profile = Inspector.open(bundle.path).profile("fnr-0.1")
    result = Result.of(
        Frame(None), ScoreMap.from_outputs(layout, outputs), profile, ("pit", "scratch")
    )
    assert [(d.box, d.class_name) for d in result.defects] == [
        ((10, 10, 10, 10), "scratch"),
        ((96, 40, 4, 4), "pit"),
    ]
    assert result.defects[0].to_json((0.5, 2))["box_mm"] == [5, 20, 5, 20]


def test_a_profile_of_another_model_is_refused(bundle, tmp_path):
    other = set_thresholds(contrast_bundle(tmp_path / "other", gain=0.5))
    foreign = Inspector.open(other.path).profile("fnr-0.1")
    with pytest.raises(LineguardError, match="another model or runtime"):
        Inspector.open(bundle.path).inspect(SOUND, foreign)


def test_a_bundle_is_never_written_over(bundle):
    with pytest.raises(LineguardError, match="already exists"):
        contrast_bundle(bundle.path, gain=0.5)
    assert Bundle.open(bundle.path).model_hash == bundle.model_hash


@pytest.mark.parametrize("depth", [1, 3])
def test_a_stream_gives_what_its_frames_give_one_at_a_time(bundle, monkeypatch, depth):
    strip = SimulatedStrip(defect_rate=1)
    frames = [strip.frame(0)[0], np.zeros_like(SOUND), SOUND, strip.frame(1)[0]]
    monkeypatch.setattr(Inspector, "depth", depth)

    def then_an_error():
        yield from frames
        raise OSError

    with Inspector.open(bundle.path) as inspector:
        profile = inspector.profile("fnr-0.1")
        results = inspector.inspect_all(then_an_error(), profile)
        for frame in frames:
            assert next(results).to_json() == inspector.inspect(frame, profile).to_json()
        with pytest.raises(OSError):
            next(results)
        first, covered, _, last = inspector.score_all(frames)
        assert covered.reason is Reason.COVERED
        assert np.array_equal(first.values, inspector.score(frames[0]).values)
        assert np.array_equal(last.values, inspector.score(frames[3]).values)
