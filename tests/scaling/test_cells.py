import numpy as np
import pytest

import urchin
from urchin.data.cache import tokenize
from urchin.data.corpus import Corpus
from urchin.inference.scoring import score_stream
from urchin.scaling.cells import loss_in_windows


@pytest.mark.parametrize(("length", "stride"), [(8, 8), (8, 2), (8, 3), (200, 50)])
def test_each_token_is_scored_once_in_the_first_window_that_holds_it(finished_run, length, stride):
    trained = urchin.load(finished_run)
    text = tokenize(Corpus.from_texts(["A name is bound to an object.", "Then it is used."]), trained.tokenizer)
    starts = [max(0, -(-(t + 1 - length) // stride) * stride) for t in range(len(text))]
    nats = [next(score_stream(trained.model, [text.window(start, t + 1)])).nats[-1] for t, start in enumerate(starts)]
    assert loss_in_windows(trained.model, text, length, stride, rows=3) == pytest.approx(np.mean(nats), rel=1e-5)
