"""The local engine on a GPU: whether it equals plain attention, and its time and memory on long prompts.

Every model has random weights, so nothing is downloaded.
"""

from collections.abc import Iterator

from benchmarks.harness import Result


def measure() -> Iterator[Result]:
    import torch
    import transformers

    from benchmarks.gpu import equality, speed

    if not torch.cuda.is_available():
        yield Result("everything", "not run: there is no CUDA device")
        return
    libraries = f"torch {torch.__version__}, transformers {transformers.__version__}"
    yield Result("hardware and libraries", f"{torch.cuda.get_device_name()}, {libraries}")
    yield from equality.measure("cuda", tokens=17_000)
    yield from speed.measure("cuda", speed.LLAMA_8B, tokens=128_000)
    yield speed.sliding_memory("cuda", speed.GEMMA_12B, tokens=128_000)
