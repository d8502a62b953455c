"""Times whole models in tercet and in a peer, one after the other, and prints a table.

It needs torch; the MiniLM rows also need huggingface_hub or `--onnx`, and onnxruntime for the CPU
or transformers for a GPU. docs/performance.md has the commands.
"""

import argparse
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

ROWS = ["mlp", "gpt2", "gpt2-bf16", "minilm-1", "minilm-32"]

# tercet's time and peak memory, the peer's name, and its time.
Timings = tuple[tuple[float, str], str, float]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 3 * 768))
        self.out = nn.Linear(768, 768)
        self.feed = nn.Sequential(
            nn.LayerNorm(768), nn.Linear(768, 3072), nn.GELU("tanh"), nn.Linear(3072, 768)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.mix(x).unflatten(2, (3, 12, 64)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(50257, 768))
        self.positions = nn.Parameter(0.02 * torch.randn(1024, 768))
        self.blocks = nn.Sequential(*(Block() for _ in range(12)), nn.LayerNorm(768))

    def forward(self, tokens: Tensor) -> Tensor:
        x = functional.embedding(tokens, self.tokens) + self.positions
        return functional.linear(self.blocks(x), self.tokens).flatten(0, 1)


def median_ms(work: Callable[[], object], times: int) -> float:
    """`work` waits for its device."""
    work()
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)


def reported(*command: object) -> tuple[float, str]:
    """The time that one of tercet's programs prints, and its peak memory if it prints that."""
    log = subprocess.run(list(map(str, command)), capture_output=True, text=True).stderr
    found = re.search(r"([\d.]+) ms a ", log)
    if not found:
        raise SystemExit(log)
    peak = re.search(r"peak of (\d+ MiB)", log)
    return float(found[1]), f", peak {peak[1]}" if peak else ""


def training(row: str, arguments: argparse.Namespace) -> Timings:
    device, program = arguments.device, arguments.binaries / "examples/step_time"
    steps, place = 200 if row == "mlp" else 3, "cpu" if device == "cpu" else "cuda"
    ours = reported(program, row, "--device", device, "--steps", steps)
    if place == "cuda":
        torch.cuda.reset_peak_memory_stats()
    with torch.device(place):
        if row == "mlp":
            model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
            x, labels = torch.randn(64, 784), torch.randint(10, (64,))
        else:
            model, x, labels = Gpt(), torch.randint(50257, (8, 1024)), torch.randint(50257, (8192,))
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4)

    def batch() -> float:
        for _ in range(steps):
            with torch.autocast(place, torch.bfloat16, enabled=row.endswith("bf16")):
                loss = functional.cross_entropy(model(x), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return float(loss.detach())

    theirs = median_ms(batch, 5) / steps
    peak = f", peak {torch.cuda.max_memory_allocated() >> 20} MiB" if place == "cuda" else ""
    return ours, f"PyTorch {torch.__version__}{peak}", theirs


def minilm(row: str, arguments: argparse.Namespace) -> Timings:
    device, path = arguments.device, arguments.onnx
    if path is None:
        from huggingface_hub import hf_hub_download

        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(1000, 30000, (int(row.split("-")[1]), 128))
    runs = 5 + 96 // len(ids)
    inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": 0 * ids + 1}
    inputs["token_type_ids"] = 0 * ids
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", **inputs)
        options = ["-i", f"{folder}/in.npz", "-d", device, "--time", runs]
        ours = reported(arguments.binaries / "tercet", "run", path, *options)
    if device == "cpu":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        theirs = median_ms(lambda: session.run(None, inputs), runs)
        return ours, f"onnxruntime {onnxruntime.__version__}", theirs

    from transformers import BertConfig, BertModel

    # Random weights take as long as trained ones.
    shape = BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    model = BertModel(shape, add_pooling_layer=False).eval().cuda()
    tensors = {name: torch.from_numpy(array).cuda() for name, array in inputs.items()}
    with torch.inference_mode():
        theirs = median_ms(lambda: model(**tensors).last_hidden_state.cpu(), runs)
    return ours, f"PyTorch {torch.__version__}", theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", choices=ROWS)
    parser.add_argument("--device", default="cpu", help="tercet's; the peer of a GPU uses CUDA")
    parser.add_argument("--binaries", type=Path, default=Path("target/release"))
    parser.add_argument("--onnx", type=Path, help="MiniLM's model.onnx [default: from the Hub]")
    arguments = parser.parse_args()
    print("| Workload | tercet, ms | Peer | Peer, ms | Ratio |\n| --- | ---: | --- | ---: | ---: |")
    for row in arguments.rows:
        measure = minilm if row.startswith("minilm") else training
        (ours, peak), peer, theirs = measure(row, arguments)
        cells = [row, f"{ours:.3g}{peak}", peer, f"{theirs:.3g}", f"{theirs / ours:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
