from dataclasses import replace
from pathlib import Path


def weights(job):
    return Path(job.output, "model.safetensors").read_bytes()


def continuing(earlier, later):
    return replace(later, inputs={"pairs": later.inputs["pairs"], "continued": earlier.output})
