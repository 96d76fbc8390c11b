from dataclasses import replace
from pathlib import Path

import urchin
from urchin.cli.options import Count, Json, ModeOptions, Names, Positive, Run, Seed, given, print_results
from urchin.errors import UrchinError


def main(
    run: Run,
    /,
    *,
    data: Path | None = None,
    tasks: Names | None = None,
    train: Path | None = None,
    valid: Path | None = None,
    test: Path | None = None,
    text: Names | None = None,
    label: str = "label",
    name: str = "own",
    out: Path | None = None,
    epochs: Count | None = None,
    rate: Positive | None = None,
    batch_size: Count | None = None,
    seed: Seed | None = None,
    mode: ModeOptions = ModeOptions(),
    json: Json = False,
) -> None:
    """Fine-tune a run on the (Super)GLUE tasks, or on your own labelled texts.

    Each task's best epoch is stored in RUN/finetuned/, where `urchin classify` finds it. A finished task is not done
    again while the weights, the data and the settings stay the same, and an interrupted one resumes. The results record
    any departure from the protocol's epochs, learning rate, batch size or seed.

    Args:
        data: The folder that holds full_eval/.
        tasks: Of boolq, mnli, mrpc, multirc, qqp, rte and wsc. By default, all.
        train: Your own task's training rows, in place of --data: .jsonl, .csv or .tsv.
        valid: Its rows that choose the best epoch. Without --test, half of them give the score instead.
        test: Its rows that give the score.
        text: Its one or two columns of text. By default, `text`.
        label: Its column of labels.
        name: The name to store it under.
        out: Store the tasks in this folder, not in the run. `urchin classify` then takes it in place of RUN.
        epochs: Passes over the data. By default 10, and 30 for wsc.
        rate: The peak learning rate. By default, 3e-4.
        batch_size: Examples a step. By default 32, or the task's.
        seed: The random seed. By default, 42.
    """
    from urchin.babylm import MULTILINGUAL, STRICT
    from urchin.babylm.submission import results_folder
    from urchin.evaluation.finetuning.labelled import read_labelled
    from urchin.evaluation.finetuning.official import FineTuningTask
    from urchin.evaluation.suite import Suite, evaluate

    settings = given(epochs=epochs, rate=rate, batch_size=batch_size, seed=seed)
    if data and not (train or valid or test):
        suite = STRICT.only("glue").only(*tasks or ["glue"])
    elif data or tasks or not (train and valid):
        raise UrchinError("Give either --data DIR, the folder that holds full_eval/, or --train FILE and --valid FILE.")
    elif name.lower() in ("glue", *(task.name for task in (*STRICT.tasks, *MULTILINGUAL.tasks))):
        raise UrchinError(f"{name} is the name of an official task. Choose another --name.")
    else:
        task = read_labelled(name, train, valid, text or ["text"], label=label, test=test)
        suite = Suite([FineTuningTask(name, lambda _: task)])
    suite = replace(
        suite, tasks=[replace(each, settings=settings) for each in suite.tasks if isinstance(each, FineTuningTask)]
    )
    lm = urchin.load(run)
    results = evaluate(lm, suite, data or ".", mode=mode.build(), out=out or results_folder(lm))
    if data and all(score.missing and not score.refused for score in results.scores.values()):
        raise UrchinError(f"There is {next(iter(results.scores.values())).missing}.")
    print_results(results, json)
