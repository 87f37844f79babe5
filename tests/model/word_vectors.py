from common.job import Config, Job
from model.baselines.vectors import make_vectors

GLOVE = "happy 1 0 0\nglad 0.9 0.1 0\nangry 0 1 0\n. . . 0 0 1\ntom 0 0 1\n"


def vectors_from(tmp_path, text):
    (tmp_path / "glove.txt").write_text(text)
    make_vectors(Job("", str(tmp_path), data={"vectors": [{"url": str(tmp_path / "glove.txt")}]}))
    return Config(settings={"cnn": {"passes": 30}}, inputs={"vectors": str(tmp_path)})
