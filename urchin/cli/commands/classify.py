from urchin.cli.options import Json, ModeOptions, Run, Texts, print_json


def main(run: Run, task: str, texts: Texts, /, *, mode: ModeOptions = ModeOptions(), json: Json = False) -> None:
    """Label new text with a model that `urchin finetune` or the Multilingual suite stored.

    RUN may also be the folder that `urchin finetune --out` named.

    Args:
        task: The task's name, such as rte.
        texts: One text, the two of a pair, or a tagger's words.
    """
    from scipy.special import softmax

    from urchin.evaluation.finetuning.store import open_finetuned

    tuned = open_finetuned(run, task)
    if tuned.texts:
        logits = tuned.logits([texts], mode.build())[0]
        probabilities = dict(zip(tuned.classes, softmax(logits).tolist(), strict=True))
        answer = {"label": tuned.classes[logits.argmax()], "probabilities": probabilities}
        text = answer["label"]
    else:
        words = " ".join(texts).split()
        answer = {"words": words, "labels": tuned.tag([words], mode.build())[0]}
        text = "\n".join(map("\t".join, zip(*answer.values(), strict=True)))
    print_json(answer) if json else print(text)
