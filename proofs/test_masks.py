"""Padding is skipped, a reset forgets, and a batch is its sequences. The README argues the first two under "Masks"."""

import pytest

from proofs.subjects import for_each_subject
from urchin.testing import SHAPES, check, properties


@for_each_subject(SHAPES[:1])
@pytest.mark.parametrize("claim", [properties.padding_is_skipped, properties.a_reset_forgets_everything])
def test_masks_mean_the_same_in_both_modes(claim, subject, shapes):
    check(claim, subject, shapes)


@for_each_subject(SHAPES[:1])
def test_a_sequence_does_not_depend_on_its_neighbours_in_a_batch(subject, shapes):
    check(properties.batch_neighbours_do_not_matter, subject, shapes)
