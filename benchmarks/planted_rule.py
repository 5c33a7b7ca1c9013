"""A graph in which one relation follows from a chain of five others, and from nothing shorter."""

import random
from pathlib import Path

HOPS = 5
RELATION = "follows from the chain"

Fact = tuple[str, str, str]


def planted_facts(chains: int = 600, hops: int = HOPS, seed: int = 0) -> dict[str, list[Fact]]:
    """Facts by split. Only facts of `RELATION` are held out: a fifth of them for each.

    Each step maps one layer of entities onto the next, one to one. Each has a decoy, which joins
    the same two layers at random, so that a path of the right length alone says little.
    """
    draw, train = random.Random(seed), []
    layers = [[f"layer {layer} no. {n}" for n in range(chains)] for layer in range(hops + 1)]
    for layer in layers:
        draw.shuffle(layer)
    for step in range(hops):
        here, there = layers[step], layers[step + 1]
        for relation, tails in (("step", there), ("decoy", draw.sample(there, chains))):
            train += [(h, f"{relation} {step + 1}", t) for h, t in zip(here, tails, strict=True)]
    ruled = [(h, RELATION, t) for h, t in zip(layers[0], layers[-1], strict=True)]
    fifth = chains // 5
    return {
        "train": train + ruled[2 * fifth :],
        "valid": ruled[:fifth],
        "test": ruled[fifth : 2 * fifth],
    }


def write_planted(folder: Path, chains: int = 600, hops: int = HOPS) -> Path:
    for split, facts in planted_facts(chains, hops).items():
        (folder / f"{split}.tsv").write_text("".join("\t".join(fact) + "\n" for fact in facts))
    return folder
