"""What minicons and lm-evaluation-harness make of a text."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

from lm_eval.models.huggingface import HFLM
from minicons import cwe, scorer

folder, out, text = sys.argv[1:]
context, last = text.rsplit(" ", 1)
minicons = scorer.IncrementalLMScorer(folder, trust_remote_code=True)
harness = HFLM(folder, trust_remote_code=True, device="cpu")
seen = {
    "last word": minicons.conditional_score(context, last, reduction=lambda scores: scores.sum().item())[0],
    "words": [score for _, score in minicons.word_score_tokenized(text, str.split)[0]],
    "vector": cwe.CWE(folder, trust_remote_code=True).extract_representation([text, last])[0].tolist(),
    "rolling": harness.loglikelihood_rolling([SimpleNamespace(args=(text,))])[0],
}
Path(out).write_text(json.dumps(seen))
