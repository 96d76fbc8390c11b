import urchin
from urchin.cli.options import Checkpoint, Count, Run, Seed, Text


def main(
    run: Run,
    /,
    *,
    checkpoint: Checkpoint = None,
    prompt: Text = "",
    tokens: Count = 100,
    seed: Seed = 0,
    temperature: float = 1.0,
    top_k: Count | None = None,
    top_p: float = 1.0,
) -> None:
    """Continue a prompt. The prompt is printed first.

    Args:
        prompt: The text to continue.
        tokens: How many to add.
        seed: The random seed.
        temperature: 0 takes the likeliest token.
        top_k: Draw from this many of the likeliest tokens.
        top_p: Draw from the likeliest tokens that hold this probability.
    """
    from urchin.inference.generation import Sampling

    sampling, unprinted = Sampling(temperature, top_k, top_p), prompt
    for text in urchin.load(run, checkpoint).generate_stream(prompt, tokens, sampling, seed):
        print(unprinted + text, end="", flush=True)
        unprinted = ""
    print()
