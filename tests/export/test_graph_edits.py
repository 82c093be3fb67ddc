import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from edge_app.inspection.score_map import ScoreMap
from edge_app.system.errors import NotInspected
from export.graph_edits import summarise_scores


@pytest.mark.parametrize("opset", [13, 18])
def test_the_summary_alone_gives_the_peak_and_refuses_any_invalid_score(opset):
    given, scores = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 5, 7])
        for name in ("x", "scores")
    )
    graph = helper.make_graph(
        [helper.make_node("Identity", ["x"], ["scores"])], "g", [given], [scores]
    )
    summarise_scores(graph)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def peak(place, score):
        values = np.full((1, 5, 7), 0.25, np.float32)
        values.flat[place] = score
        (summary,) = session.run(["summary"], {"x": values})
        return ScoreMap.from_outputs(None, [{"summary": summary}]).peak

    for place in range(35):
        assert peak(place, 0.75) == 0.75
        for invalid in (np.nan, np.inf, -np.inf, -0.1, 1.1):
            with pytest.raises(NotInspected):
                peak(place, invalid)
