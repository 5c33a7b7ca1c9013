"""A graph in which one relation follows from a chain of five facts, and from nothing shorter."""

import random
from pathlib import Path

CHAIN = ("left", "right", "right", "left", "right")
HOPS = len(CHAIN)
RELATION = "follows from the chain"

Fact = tuple[str, str, str]


def planted_facts(chains: int = 600, hops: int = HOPS, seed: int = 0) -> dict[str, list[Fact]]:
    """Facts by split. Only facts of `RELATION` are held out: a fifth of them for each.

    "left" and "right" each map every layer of entities onto the next, one to one. The rule is the
    first `hops` of `CHAIN`. Other orders of the same steps lead elsewhere, so counting them does
    not find it.
    """
    draw, train = random.Random(seed), []
    layers = [[f"layer {layer} no. {n}" for n in range(chains)] for layer in range(hops + 1)]
    for layer in layers:
        draw.shuffle(layer)
    for step in range(hops):
        here, there = layers[step], layers[step + 1]
        for relation in ("left", "right"):
            tails = there if relation == CHAIN[step] else draw.sample(there, chains)
            train += [(h, relation, t) for h, t in zip(here, tails, strict=True)]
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
