"""A request worked out against a store: the stages that it needs, each one's key and job, and which are cached."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from common import files
from common.errors import InputError
from common.identity import library_version
from common.job import RESUME, Job
from common.redaction import redact, redacted
from common.user_code import is_users
from flows.borrowing import check_used, continued_model, used_artifact
from flows.cache.code import code_digests
from flows.cache.data_files import changed_data_files
from flows.cache.digests import digest_of, stamp_of
from flows.cache.recipes import Recipe, summary
from flows.cache.store import Artifact, Store
from flows.cache.users_code import users_files
from flows.configuration.experiment import experiment_from
from flows.configuration.request import DEFAULT_PRESET, Request
from flows.configuration.sections import Settings, shaping
from flows.configuration.settings import nearest
from flows.configuration.sources import Sources
from flows.reasons import why_pending
from flows.stages.conflicts import RawFiles, refuse_conflicts
from flows.stages.graph import graph_of
from flows.stages.stage import Graph, Stage, Work, closure
from model.pretrained.hub import hub_models

Artifacts = dict[str, Artifact]
# The parts of a manifest that a report shows, beside its outputs.
_REPORTED = ("settings", "counts", "adopted")


class Status(NamedTuple):
    stage: str
    artifact: Artifact | None
    reason: str


class Plan:
    def __init__(self, request: Request) -> None:
        self.request, self.settings, self.targets = request, request.settings(), request.targets
        self.sources, given = Sources(request, self.settings), request.given()
        self.graph = graph_of(experiment_from(self.settings, self.sources, given, self.targets))
        _check_names([*self.targets, *request.force, *given], self.graph)
        # Why the default run ends short of the main model's result, if it does.
        self.shortfall: list[str] = []
        if not request.stages and not self.sources.folder:
            self.targets, self.shortfall = _reachable_targets(self.graph, given, self.sources.has_sets())
        self.stages = closure(self.graph, self.targets, given)
        built = [stage for stage in self.stages if stage.name not in given]
        _check_buildable(built, request.force)

        self.store = Store(request.store)
        self.used = {name: used_artifact(self.store, self.graph[name], url) for name, url in given.items()}
        check_used(self.used, self.settings)
        self.continued = {stage.name: continued_model(self.store, stage) for stage in built if stage.continues}
        self.raw_files: RawFiles = {}
        for stage in built:
            self.read_files(stage)
        refuse_conflicts(self.graph, built, self.raw_files)

    def upstream(self, stage: Stage) -> list[str]:
        return [] if stage.name in self.used else stage.upstream

    def read_files(self, stage: Stage) -> dict[str, str]:
        """Takes the stage's raw files as they are now. Returns a stamp for each file of the user's that it reads."""
        found = {role: self.sources.files(role, key) for role, key in stage.files.items()}
        self.raw_files[stage.name] = {
            role: [{"url": url, **described} for url, described in self.store.digests.describe(infos).items()]
            for role, infos in found.items()
            if infos
        }
        read = {url: info for infos in found.values() for url, info in infos.items()}
        read |= {path: files.info(path) for path in users_files(stage.code.classes).values() if files.exists(path)}
        for folder in filter(_is_model_folder, stage.code.models):
            read |= {f"{folder}/{name}": info for name, info in files.listing(folder).items()}
        return {url: stamp_of(info) for url, info in read.items()}

    def job(self, stage: Stage, artifacts: Artifacts, output: str) -> Job:
        names = [name for name in [*stage.upstream, *self._reported(stage)] if name in artifacts]
        inputs = {self._known_as(stage, name): artifacts[name].url for name in names}
        if model := self.continued.get(stage.name):
            inputs["continued"] = model.url
        settings = stage.settings | {"users_files": users_files(stage.code.classes)}
        if stage.work is Work.REPORT:
            settings = redacted(settings) | {"run": self._to_repeat(stage)}
        return Job(stage.code.function, output, settings, inputs, self.raw_files[stage.name])

    def recipe(self, stage: Stage, artifacts: Artifacts) -> Recipe:
        code = stage.code
        # Where a user's class or model lies changes nothing.
        paths = [*filter(_is_model_folder, code.models), *filter(is_users, code.classes)]
        settings = shaping(stage.settings)
        settings |= {key: files.name_of(files.absolute(value)) for key, value in settings.items() if value in paths}
        return Recipe(
            settings=_without_secrets(settings),
            inputs=self._input_digests(stage, artifacts),
            data={role: list(map(_without_place, found)) for role, found in self.raw_files[stage.name].items()},
            code=code_digests(code.function, *code.classes),
            libraries={name: library_version(name) for name in code.libraries}
            | dict(model_versions(stage, self.store)),
        )

    def status(self, stage: Stage, artifacts: Artifacts) -> Status:
        """Given the artifacts that there are upstream."""
        if stage.name in self.used:
            return Status(stage.name, self.used[stage.name], "given by --use")
        recipe = self.recipe(stage, artifacts)
        waiting = [name for name in stage.upstream if name not in artifacts]
        if stage.name in self.request.force:
            return Status(stage.name, None, "forced")
        if not waiting and (artifact := self.store.find(stage.name, recipe.key)):
            if changed := changed_data_files(artifact, stage, self.store):
                return Status(stage.name, None, f"the file of {changed[0]} changed")
            return Status(stage.name, artifact, "up to date")
        reasons = [why_pending(self.store, stage, recipe)]
        if waiting:
            reasons.append(f"waits for {summary(waiting, ', ')}")
        return Status(stage.name, None, "; ".join(filter(None, reasons)))

    def statuses(self) -> list[Status]:
        artifacts: Artifacts = {}
        statuses = []
        for stage in self.stages:
            statuses.append(status := self.status(stage, artifacts))
            if status.artifact:
                artifacts[stage.name] = status.artifact
        if files.exists(self.store.url):
            self.store.digests.save()
        return statuses

    @property
    def borrowed(self) -> Artifacts:
        return self.used | {f"{name}.continue_from": artifact for name, artifact in self.continued.items()}

    @property
    def command(self) -> str:
        """The same for runs that ask for the same stages and settings, of the same files, whatever those hold."""
        urls = [file["url"] for roles in self.raw_files.values() for found in roles.values() for file in found]
        stages = [(stage.name, shaping(stage.settings), users_files(stage.code.classes)) for stage in self.stages]
        borrowed = {name: (artifact.url, artifact.digest()) for name, artifact in self.borrowed.items()}
        return digest_of([sorted(self.targets), stages, urls, borrowed])[:16]

    def _to_repeat(self, stage: Stage) -> dict[str, Any]:
        """It is no part of the key: any other request with that key would give the same results."""
        return {
            "stage": stage.name,
            "data": redact(self.request.data or ""),
            "preset": self.request.preset or DEFAULT_PRESET,
            "changed": self.request.changes(self.settings),
            "used": list(map(redact, self.request.use)),
            "borrowed": [
                {"name": name, "size": artifact.size, "digest": artifact.digest()}
                for name, artifact in self.borrowed.items()
            ],
        }

    def _reported(self, stage: Stage) -> list[str]:
        """For a report, every stage that leads to it."""
        if stage.work is not Work.REPORT:
            return []
        return [earlier.name for earlier in closure(self.graph, stage.upstream, self.used)]

    def _known_as(self, stage: Stage, needed: str) -> str:
        return needed if stage.work is Work.REPORT else self.graph[needed].role

    def _input_digests(self, stage: Stage, artifacts: Artifacts) -> dict[str, str | None]:
        digests: dict[str, str | None] = {}
        for name, slash, file in (need.partition("/") for need in stage.needs):
            artifact = artifacts.get(name)
            digests[self._known_as(stage, name) + slash + file] = artifact.digest(file) if artifact else None
        for name in self._reported(stage):
            artifact = artifacts.get(name)
            digests[name] = digest_of([artifact.digest(), *map(artifact.manifest.get, _REPORTED)]) if artifact else None
        if model := self.continued.get(stage.name):
            # A checkpoint's name holds its digest.
            digests["continued"] = digest_of([model.digest(), *files.listing(f"{model.url}/{RESUME}")])
        return digests


def model_versions(stage: Stage, store: Store) -> Iterator[tuple[str, str]]:
    """Of each pretrained model that it loads: its name, and its version, commit or digest."""
    on_the_hub = {model.name: model for model in hub_models(stage.settings)}
    for name in stage.code.models:
        if _is_model_folder(name):
            yield files.name_of(files.absolute(name)), digest_of(store.describe(files.absolute(name)))[:12]
        elif name in on_the_hub:
            yield name, on_the_hub[name].commit()
        else:
            yield name, library_version(name)


def _without_secrets(settings: Settings) -> Settings:
    """A digest stands for them in the key, since a URL's query may also say what is meant."""
    shown = redacted(settings)
    return shown if shown == settings else shown | {"redacted values": digest_of(settings)[:8]}


def _without_place(file: dict[str, Any]) -> dict[str, Any]:
    return {"name": files.name_of(file["url"]), "size": file["size"], "digest": file["digest"]}


def _is_model_folder(name: str) -> bool:
    return files.exists(f"{name}/meta.json") or files.exists(f"{name}/config.json")


def _reachable_targets(graph: Graph, given: Collection[str], has_sets: bool) -> tuple[list[str], list[str]]:
    """For a run on part of the data: the stages that can be built, and what the others lack."""

    def obstacles(name: str) -> list[str]:
        return [stage.obstacle for stage in closure(graph, [name], given) if stage.obstacle and stage.name not in given]

    lacking = list(dict.fromkeys(obstacles("evaluate")))
    way = [stage.name for stage in closure(graph, ["evaluate"], given) if lacking and not obstacles(stage.name)]
    return [*way, "report"] if has_sets or "cloze" in given else way, lacking


def _check_names(names: Sequence[str], graph: Graph) -> None:
    for name in names:
        if name not in graph:
            raise InputError(
                f"There is no stage {name!r}. Did you mean {nearest(name, graph)}? "
                "`storycloze status study` lists them all."
            )


def _check_buildable(built: list[Stage], forced: Sequence[str]) -> None:
    if idle := sorted(set(forced) - {stage.name for stage in built}):
        raise InputError(f"--force {idle[0]}: this run does not build that stage. Name it as a target, without --use.")
    for stage in built:
        if stage.obstacle:
            raise InputError(f"{stage.name} cannot run. {stage.obstacle}")
