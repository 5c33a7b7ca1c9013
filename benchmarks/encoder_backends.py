"""The default encoders' networks under other arithmetic and in ONNX Runtime:
python benchmarks/encoder_backends.py

Each way encodes the same batches of WN18RR's texts and the devices' photos. Its vectors are
compared with those of torch in float32. ONNX Runtime comes with the extra `bench`.
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import record
import speed_inputs
import torch
import torch.nn.functional as F
from onnxruntime.quantization import quantize_dynamic

from mmkg.encoders.attach import Encoders, EncoderSettings
from mmkg.encoders.backends import load_open_clip, load_tokenizer, load_transformer
from mmkg.encoders.batches import PICTURE_BATCH, TEXT_BATCH
from mmkg.encoders.pictures import on_white_square, read_picture
from mmkg.runtime.device import quick_layers, quick_products
from mmkg.runtime.products import frozen_layers

TEXTS, PICTURES, NEIGHBOURS = 512, 48, 5
Batches = list[tuple[torch.Tensor, ...]]


class MeanToken(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        tokens = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        return (tokens * mask.unsqueeze(2)).sum(1)


def of_texts(encoders: Encoders) -> tuple[torch.nn.Module, Batches]:
    source, texts = encoders.text.source, sorted(speed_inputs.texts()[:TEXTS], key=len)
    tokenizer = load_tokenizer(source)
    parts = (texts[start : start + TEXT_BATCH] for start in range(0, TEXTS, TEXT_BATCH))
    batches = (tokenizer(part, padding=True, return_tensors="pt") for part in parts)
    inputs = [(own["input_ids"], own["attention_mask"]) for own in batches]
    return MeanToken(load_transformer(source)).eval(), inputs


def of_pictures(encoders: Encoders) -> tuple[torch.nn.Module, Batches]:
    model, transform = load_open_clip(encoders.image.source)
    files = sorted(Path(os.environ["MMKG_DATA"], "devices/data/images").iterdir())[::20][:PICTURES]
    pixels = torch.stack([transform(on_white_square(read_picture(str(file)))) for file in files])
    return model.visual, [(part,) for part in pixels.split(PICTURE_BATCH)]


def in_bfloat16(model: torch.nn.Module) -> Callable[..., Any]:
    def forward(*inputs: torch.Tensor) -> Any:
        with quick_products(), quick_layers(torch.device("cpu")):
            return model(*inputs)

    return forward


def in_onnx_runtime(file: Path) -> Callable[..., Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options)

    def forward(*inputs: torch.Tensor) -> Any:
        named = {own.name: x.numpy() for own, x in zip(session.get_inputs(), inputs, strict=True)}
        return torch.from_numpy(session.run(None, named)[0])

    return forward


@torch.no_grad()
def compare(model: torch.nn.Module, batches: Batches, scratch: Path) -> dict[str, Any]:
    def exported() -> Any:
        names = [f"input{at}" for at in range(len(batches[0]))]
        axes = {name: [0, 1] for name in names if batches[0][0].dim() == 2}
        file = scratch / "float32.onnx"
        torch.onnx.export(
            model, batches[0], file, input_names=names, dynamic_axes=axes, dynamo=False
        )
        return in_onnx_runtime(file)

    def quantised() -> Any:
        files = scratch / "float32.onnx", scratch / "int8.onnx"
        quantize_dynamic(*files, op_types_to_quantize=["MatMul"], per_channel=True)
        return in_onnx_runtime(files[1])

    ways = {
        "torch, float32": lambda: model,
        "torch, float32 through oneDNN": lambda: frozen_layers()(model),
        "torch, bfloat16": lambda: in_bfloat16(model),
        "ONNX Runtime, float32": exported,
        "ONNX Runtime, int8": quantised,
    }
    found, exact = {}, None
    torch.backends.mha.set_fastpath_enabled(False)
    for name, prepare in ways.items():
        began = time.process_time()
        forward = prepare()
        forward(*batches[0])
        ready = time.process_time()
        x = F.normalize(torch.cat([forward(*batch) for batch in batches]).float())
        seconds, exact = time.process_time() - ready, x if exact is None else exact
        own, wanted = ((y @ y.T).topk(NEIGHBOURS + 1).indices[:, 1:] for y in (x, exact))
        found[name] = {
            "cpu_seconds": round(seconds, 2),
            "cpu_seconds_to_prepare": round(ready - began, 1),
            "least_cosine": round((x * exact).sum(1).min().item(), 5),
            "same_neighbours": (own[..., None] == wanted[:, None]).any(2).double().mean().item(),
        }
    return found


if __name__ == "__main__":
    commit, encoders, figures = record.commit(), Encoders(EncoderSettings(), "cpu"), {}
    for kind, inputs in (("texts", of_texts), ("pictures", of_pictures)):
        with tempfile.TemporaryDirectory() as folder:
            figures[kind] = compare(*inputs(encoders), Path(folder))
    record.write("encoder-backends", "python benchmarks/encoder_backends.py", commit, figures)
