"""Writes the records, manifests and curves of made-up runs, which is much faster than training."""

from dataclasses import asdict

from common import files
from common.migrations import RUN_VERSION
from flows.store.artifact import Artifact, Manifest
from flows.store.digests import digest_of
from flows.store.runs import RunRecord, run_names

TEST_ACCURACY = 0.987


def training_manifest(stage, parent=None, tokenizer="tokenizer", text="text", **counts):
    counts = {"steps": 30, "parameters": 673_440, "passes": 2.5, "perplexity": 50.0, "bits_per_byte": 2.0} | counts
    inputs = {"stories": text} | ({parent.stage.partition("-")[0]: Artifact("", parent).digest()} if parent else {})
    outputs = {"model.safetensors": digest_of([stage, inputs, tokenizer, counts]), "tokenizer.model": tokenizer}
    return Manifest(
        stage=stage,
        inputs=inputs,
        counts=counts,
        files={name: {"digest": digest, "size": 1} for name, digest in outputs.items()},
        timings={"finished": "", "seconds": 61.0},
    )


def evaluation_manifest(system, network=None, accuracy=0.6):
    inputs = {"finetune": Artifact("", network).digest()} if network else {}
    stage = "evaluate" if system == "hlstm" else f"evaluate-{system}"
    return Manifest(stage=stage, inputs=inputs, settings={"system.name": system}, counts={"accuracy": accuracy})


def write_stage(store, manifest):
    folder = store / manifest.stage / f"{digest_of(asdict(manifest))[:12]}-1"
    manifest.write(f"{folder}/manifest.json")
    counts = manifest.counts
    if "accuracy" in counts:
        shared = {"system": manifest.settings["system.name"], "rule": "pmi", "n": 100}
        metrics = [
            shared
            | {"split": split, "accuracy": accuracy, "ci_low": accuracy - 0.02, "ci_high": accuracy + 0.02}
            | {"supervised": False, "headline": True}
            for split, accuracy in (("validation", counts["accuracy"]), ("test", TEST_ACCURACY))
        ]
        files.write_json(f"{folder}/metrics.json", metrics)
    else:
        points = [
            {"step": 10 * n} | {name: counts[name] * (0.7 + 0.9 / n) for name in ("perplexity", "bits_per_byte")}
            for n in (1, 2, 3)
        ]
        files.write_json(f"{folder}/logs/curves.json", points)
    return folder


def write_run(store, manifests, **fields):
    number = len(run_names(str(store)))
    artifacts = {manifest.stage: write_stage(store, manifest).name for manifest in manifests}
    fields = {"outcome": "finished", "preset": "demo", "artifacts": artifacts} | fields
    record = RunRecord(f"{1_700_000_000_000_000_000 + number}-{number:06x}", "", "", 0, 0, ended=True, **fields)
    files.write_json(f"{store}/runs/{record.name}.json", {"format_version": RUN_VERSION, **asdict(record)})


def write_swept_run(store, values, accuracy=0.6, prefix="", outcome="finished", changed=None, **counts):
    """Writes a run of a sweep. All such runs share their pretraining."""
    pretrain = training_manifest("pretrain", text="pairs")
    finetune = training_manifest("finetune", pretrain, values=values, **counts)
    name = ",".join(filter(None, [prefix, *(f"{key}={value}" for key, value in values.items())]))
    manifests = [pretrain, finetune, evaluation_manifest("hlstm", finetune, accuracy)]
    write_run(store, manifests, given_name=name, in_sweep=True, changed=changed or values, outcome=outcome)
