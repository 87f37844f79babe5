import json

from tests.helpers import folder, pending


def test_the_time_that_training_took_is_in_no_cache_key(store):
    path = folder(store, "finetune") / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["counts"]["training_seconds"] += 1
    path.write_text(json.dumps(manifest))
    assert pending(store) == {}
