from tests.finetuning.conftest import pretrained, run, untrained_run

__all__ = ["pretrained", "run", "untrained_run"]
