import dataclasses
import signal
from functools import partial

import equinox as eqx
import jax
import numpy as np
import optax
import pytest

from tests.export.outside import ResonatorsConfig
from tests.finetuning.conftest import sentences
from urchin.dynamics import Parallel, clamp_signs
from urchin.errors import UrchinError
from urchin.evaluation.finetuning import training, update
from urchin.evaluation.finetuning.encoding import encode
from urchin.evaluation.finetuning.holdout import split
from urchin.evaluation.finetuning.results import measure
from urchin.evaluation.finetuning.tasks import Example, Protocol, Task
from urchin.evaluation.finetuning.training import finetune
from urchin.evaluation.finetuning.vocabulary import UsedRows
from urchin.models import FlagshipConfig
from urchin.models.task_heads import build_classifier
from urchin.runs.text_model import TextModel
from urchin.runs.weights import named_arrays


def easy_task(train=96, **settings):
    rows = [Example(("the cat", text), (str(label),)) for text, label in sentences(train + 16)]
    return Task("easy", rows[:train], rows[train:], Protocol(**{"rate": 1e-2, "epochs": 5} | settings), official=True)


def script_scores(monkeypatch, scores):
    """Make the epochs score as given, and later ones zero."""
    remaining = iter(scores)
    monkeypatch.setattr(training, "measure", lambda *_: next(remaining, 0.0))


def test_the_glue_head_is_the_official_one(pretrained):
    torch = pytest.importorskip("torch")
    head = build_classifier(pretrained.model, "glue", 3, jax.random.key(0)).head
    norm, first, second = (
        torch.nn.LayerNorm(16, elementwise_affine=False),
        torch.nn.Linear(16, 16),
        torch.nn.Linear(16, 3),
    )
    for ours, theirs in ((head.hidden, first), (head.output, second)):
        assert 0.2 < np.abs(ours.weight).max() <= 16**-0.5
        theirs.load_state_dict({name: torch.tensor(np.array(getattr(ours, name))) for name in ("weight", "bias")})
    features = np.random.default_rng(0).normal(2, 3, 16).astype(np.float32)
    expected = torch.nn.Sequential(norm, first, torch.nn.GELU(), norm, second)(torch.tensor(features))
    np.testing.assert_allclose(eqx.filter_jit(head)(features, None), expected.detach(), atol=2e-6)


def test_the_schedules_are_the_official_ones():
    cosine, linear = Protocol(rate=1.0).rates(110), Protocol(rate=1.0, schedule="linear").rates(4)
    np.testing.assert_allclose(cosine[[0, 3, 6, 58, 109]], [0, 0.5, 1, 0.55, 0.1], atol=3e-4)
    np.testing.assert_allclose(linear, [1, 0.75, 0.5, 0.25])


def test_f1_is_for_class_one():
    predictions, answers = np.array([1, 1, 0, 0, 0]), np.array([1, 0, 1, 1, 0])
    assert measure("f1", predictions, answers) == pytest.approx(40)
    assert measure("accuracy", predictions[:4], answers[:4]) == pytest.approx(25)
    assert measure("f1", 0 * predictions, 0 * answers) == 0


def test_the_number_of_cores_changes_no_dropout_mask(pretrained, monkeypatch):
    config = FlagshipConfig(vocab_size=pretrained.tokenizer.vocab_size, width=8, depth=1, neurons=8, dropout=0.3)
    lm = TextModel(jax.jit(config.build)(jax.random.key(0)), pretrained.tokenizer)
    monkeypatch.setattr(update, "WORTH_A_THREAD", 1)

    def weights_on(cores):
        monkeypatch.setattr(update, "cores", lambda: cores)
        return named_arrays(finetune(lm, easy_task(train=70, epochs=1, rate=1e-3))[0].classifier.head)

    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), weights_on(1), weights_on(2))


def test_packing_splitting_and_dropping_unused_rows_give_the_weights_of_plain_training(pretrained, monkeypatch):
    task = easy_task(train=70, head="linear", epochs=2, rate=1e-3, weight_decay=5.0, clip=0.5, schedule="linear")
    script_scores(monkeypatch, [1.0, 2.0])
    monkeypatch.setattr(update, "WORTH_A_THREAD", 1)
    monkeypatch.setattr(update, "cores", lambda: 4)
    tuned, _ = finetune(pretrained, task)

    model = build_classifier(pretrained.model, "linear", 2, jax.random.split(jax.random.key(42))[0])
    optimiser = optax.chain(
        optax.clip_by_global_norm(0.5), optax.adamw(optax.linear_schedule(1e-3, 0, 4), weight_decay=5)
    )
    state = optimiser.init(eqx.filter(model, eqx.is_inexact_array))
    coded = [text.tokens for text in encode(pretrained.tokenizer, [row.parts for row in task.train], task.protocol)]
    tokens = np.array([np.pad(ids, (24 - len(ids), 0), constant_values=-1) for ids in coded])
    labels = np.array([int(row.labels[0]) for row in task.train])

    @eqx.filter_jit
    def step(model, state, tokens, labels):
        def loss(model):
            def logits(row):
                return model.head(model.backbone(model.backbone.rest(), row, row >= 0)[1][-1], None)

            return optax.softmax_cross_entropy_with_integer_labels(jax.vmap(logits)(tokens), labels).mean()

        updates, state = optimiser.update(eqx.filter_grad(loss)(model), state, eqx.filter(model, eqx.is_inexact_array))
        return clamp_signs(eqx.apply_updates(model, updates)), state

    rng = np.random.default_rng(42)
    for batch in np.concatenate([rng.permutation(70)[:64].reshape(2, 32) for _ in range(2)]):
        model, state = step(model, state, tokens[batch], labels[batch])
    for name, expected in named_arrays(model).items():
        # A hundredth of what one step moves a weight, or the decay an unused row.
        np.testing.assert_allclose(named_arrays(tuned.classifier)[name], expected, atol=1e-5, err_msg=name)


def test_a_model_trained_in_parallel_learns_and_works_serially(pretrained):
    before, task = np.array(pretrained.model.embedding), easy_task()
    tuned, result = finetune(pretrained, task, Parallel())
    assert (result.score, result.constant, result.mode) == (100, 50, "parallel")
    assert tuned.classify([row.parts for row in task.valid]) == result.predictions
    assert tuned.classify([("the cat", "old house yes"), ("the cat", "old house no")]) == ["1", "0"]
    np.testing.assert_array_equal(pretrained.model.embedding, before)
    with pytest.raises(UrchinError, match="a pair of texts"):
        tuned.classify(["one text"])


def test_the_earliest_best_epoch_is_kept_and_small_gains_do_not_renew_patience(pretrained, monkeypatch):
    def train(scores, **settings):
        script_scores(monkeypatch, scores)
        return finetune(pretrained, easy_task(epochs=8, patience=3, **settings))

    tuned, result = train([50.0, 60.0, 60.05, 60.05, 55.0])
    assert (result.epoch, result.history) == (3, [50.0, 60.0, 60.05, 60.05, 55.0])
    for scores, same in (([1.0, 2.0, 3.0], True), ([1.0, 2.0, 3.0, 4.0], False)):
        assert bool(eqx.tree_equal(tuned.classifier, train(scores)[0].classifier)) == same
    last, result = train([50.0, 40.0, 30.0, 20.0], keep="last")
    assert result.epoch == 4 and eqx.tree_equal(last.classifier, train([1.0, 2.0, 3.0, 4.0])[0].classifier)


def test_tasks_of_different_sizes_share_a_compilation(pretrained, monkeypatch):
    finetune(pretrained, easy_task())
    for used_in_tracing in ("jnp", "clamp_signs"):
        monkeypatch.setattr(update, used_in_tracing, None)
    assert finetune(pretrained, easy_task(train=128, epochs=2, rate=3e-3))[1].history


def test_broken_weights_are_refused_and_never_scored(pretrained):
    broken = eqx.tree_at(lambda model: model.embedding, pretrained.model, replace_fn=lambda table: table * np.nan)
    with pytest.raises(UrchinError, match="not finite"):
        finetune(dataclasses.replace(pretrained, model=broken), easy_task())


def test_too_little_data_or_a_nonsense_setting_is_refused(pretrained):
    with pytest.raises(UrchinError, match="10 training examples do not fill a batch of 32"):
        finetune(pretrained, easy_task(train=10))
    with pytest.raises(UrchinError, match="1 distinct labels"):
        easy_task(train=1)
    for settings in ({"epochs": 0}, {"speed": 2}):
        with pytest.raises(UrchinError, match=next(iter(settings))):
            easy_task().with_settings(settings)


def test_a_users_model_that_hashes_token_ids_is_validated_as_it_is_used(pretrained):
    config = ResonatorsConfig(vocab_size=pretrained.tokenizer.vocab_size)
    lm, task = TextModel(config.build(jax.random.key(0)), pretrained.tokenizer), easy_task()
    tuned, result = finetune(lm, task)
    assert tuned.classify([row.parts for row in task.valid]) == result.predictions
    assert np.all(tuned.classifier.backbone.turn != lm.model.turn)
    texts = encode(lm.tokenizer, [("the cat",)], task.protocol)
    stock = build_classifier(pretrained.model, "glue", 2, jax.random.key(0))
    assert UsedRows.of(texts, tuned.classifier).ids is None and UsedRows.of(texts, stock).ids is not None


def test_an_interrupted_task_resumes_and_ends_where_an_unbroken_one_does(pretrained, monkeypatch, tmp_path):
    whole, expected = finetune(pretrained, easy_task())
    steps = []

    def interrupted_once(*arguments):
        steps.append(None)
        if len(steps) == 7:
            signal.raise_signal(signal.SIGTERM)
        return update.update(*arguments)

    monkeypatch.setattr(training, "update", interrupted_once)
    with pytest.raises(KeyboardInterrupt, match="at step 7 of 15"):
        finetune(pretrained, easy_task(), checkpoint=tmp_path / "progress")
    resumed, result = finetune(pretrained, easy_task(), checkpoint=tmp_path / "progress")
    assert (len(steps), result.history, result.epoch) == (15, expected.history, expected.epoch)
    assert eqx.tree_equal(resumed.classifier, whole.classifier)


def numbered(numbers, form="item {}"):
    return [Example((form.format(n),), (str(n % 2),)) for n in numbers]


@pytest.mark.parametrize(
    ("valid", "test", "sizes"),
    [
        (numbered(range(100, 120)), [], (100, 10, 10)),
        (numbered(range(100)), [], (80, 10, 10)),
        (numbered(range(100), " ITEM\u00a0 {}\u200b\n"), [], (80, 10, 10)),
        (numbered(range(100), '"Item, {} !'), [], (80, 10, 10)),
        (numbered(range(90, 140)), [], (100, 20, 20)),
        (numbered([*range(100, 120)] * 2), [], (100, 20, 20)),
        (numbered(range(100, 130)), numbered(range(120, 150)), (100, 20, 30)),
        (numbered(range(100)), numbered(range(100)), (80, 20, 20)),
    ],
)
def test_no_text_of_an_own_task_serves_twice(valid, test, sizes):
    rows = split(Task("own", numbered(range(100)), valid, test=test))
    parts = [rows.train, *([rows.checked[n] for n in np.flatnonzero(mask)] for mask in (rows.chooses, rows.scores))]
    numbers = [{example.parts[0].split()[1] for example in part} for part in parts]
    assert tuple(map(len, parts)) == sizes
    assert len(set.union(*numbers)) == sum(map(len, numbers))


def test_a_pair_and_its_mirror_image_are_one_text():
    pairs = [Example((f"a {n}", f"b {n}"), (str(n % 2),)) for n in range(100)]
    rows = split(Task("own", pairs, [pair._replace(parts=pair.parts[::-1]) for pair in pairs]))
    assert (len(rows.train), rows.chooses.sum(), rows.scores.sum()) == (80, 10, 10)


def test_an_own_task_is_not_scored_on_what_it_learned_by_heart(pretrained):
    texts = list(dict.fromkeys(text for text, _ in sentences(160)))
    labels = np.random.default_rng(0).integers(2, size=len(texts))
    rows = [Example((text,), (str(label),)) for text, label in zip(texts, labels, strict=True)]
    task = Task("noise", rows, rows, Protocol(rate=3e-2, epochs=30, keep="last"))
    _, result = finetune(pretrained, task)
    right = np.array(result.predictions) == labels.astype(str)
    parts = split(task)
    assert 100 * right[~parts.scores & ~parts.chooses].mean() > result.score + 10
    assert result.score == pytest.approx(100 * right[parts.scores].mean())
    two_texts = Task("few", numbered([0, 1] * 16), numbered([0, 1]), Protocol(epochs=1))
    assert finetune(pretrained, two_texts)[1].report().missing


def test_only_an_official_task_decays_vectors(pretrained):
    classifier = build_classifier(pretrained.model, "glue", 2, jax.random.key(0))
    for official in (False, True):
        optimiser = training._optimiser(dataclasses.replace(easy_task(), official=official)).at(1.0)
        change, _ = jax.jit(lambda c, o=optimiser: o.update(optax.tree.zeros_like(c), o.init(c), c))(classifier)
        assert np.any(change.head.output.weight) and np.any(change.backbone.embedding)
        assert np.any(change.head.output.bias) == official
