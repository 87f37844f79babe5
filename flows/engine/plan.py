"""Plans a run: which stages it needs, each stage's cache key and job, and which stages the store already has.

An artifact is a stage's output folder. A recipe is everything that determines the output, and its hash is the cache
key. The `cloze` stage reads the sets of evaluation cases.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import NamedTuple

from common import files
from common.errors import InputError
from common.job import RESUME, Job, RawFile
from common.redaction import redact, redacted
from common.user_code import is_user_class
from common.versions import library_version
from flows.config.experiment import experiment_from
from flows.config.load import nearest
from flows.config.origins import Origins, is_source_setting, recorded_origins
from flows.config.request import Request
from flows.config.schema import Settings, section_of
from flows.config.sources import Sources
from flows.engine.cache_miss import cloze_with_same_file, why_pending
from flows.engine.data_files import changed_reads, find_current
from flows.engine.external import check_given_artifacts, continued_model, read_given_artifact
from flows.engine.filters import check_filter_names, filters_in
from flows.graph.build import build_graph
from flows.graph.stage import Graph, Stage, StageKind, role_of, with_ancestors
from flows.graph.validate import RawFiles, validate_stages
from flows.report.provenance import RunOptions
from flows.store.artifact import Artifact
from flows.store.code_digests import code_digests
from flows.store.digests import digest_of, stamp_of
from flows.store.keys import DataFile, Recipe, summary
from flows.store.store import Store
from flows.store.user_files import declared_files, user_files
from model.pretrained.hub import hub_models
from model.settings import ComputeSettings
from pipelines.settings import BeamSettings

Artifacts = dict[str, Artifact]
UP_TO_DATE = "up to date"


class Status(NamedTuple):
    stage: str
    artifact: Artifact | None
    reason: str


class Plan:
    """The stages of one request, in order. Creating a plan validates the request and hashes its raw files."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.settings = request.settings()
        self.compute = section_of(self.settings, "compute", ComputeSettings)
        self.beam = section_of(self.settings, "beam", BeamSettings)
        self.targets = request.targets
        self.sources = Sources(request, self.settings)
        given = request.used_urls()
        self.graph = build_graph(experiment_from(self.settings, self.sources, given, self.targets))
        _check_names([*self.targets, *request.force, *given], self.graph)
        # Why the default run cannot evaluate the main model: one message for each missing input.
        self.missing_data: list[str] = []
        if not request.stages and not self.sources.folder:
            self.targets, self.missing_data = _reachable_targets(self.graph, given, self.sources.has_sets())
        self.stages = with_ancestors(self.graph, self.targets, given)
        built = [stage for stage in self.stages if stage.name not in given]
        if any(stage.files or stage.skip_reason for stage in built):
            self.sources.require_folder()
        _check_buildable(built, request.force)
        check_filter_names(name for stage in built for name in filters_in(stage))

        self.store = Store(request.store)
        self.used = {name: read_given_artifact(self.store, self.graph[name], url) for name, url in given.items()}
        check_given_artifacts(self.used, self.settings)
        self.continued = {stage.name: continued_model(self.store, stage) for stage in built if stage.continue_from}
        self.raw_files: RawFiles = {}
        for stage in built:
            self.refresh_input_files(stage)
        validate_stages(self.graph, built, self.raw_files)

    def upstream(self, stage: Stage) -> Sequence[str]:
        return () if stage.name in self.used else stage.needs

    def refresh_input_files(self, stage: Stage) -> dict[str, str]:
        """Refreshes the stage's entry in `raw_files`.

        Returns a stamp for each user file that the stage reads. A stamp changes whenever its file is written.
        """
        by_source = {source: self.sources.files(source, path_key) for source, path_key in stage.files.items()}
        self.raw_files[stage.name] = {
            source: [RawFile(url=url, **described) for url, described in self.store.digests.describe(infos).items()]
            for source, infos in by_source.items()
            if infos
        }
        infos_by_url = {url: info for infos in by_source.values() for url, info in infos.items()}
        infos_by_url |= {path: files.info(path) for path in stage_files(stage).values() if files.exists(path)}
        for folder in filter(_is_model_folder, stage.code.models):
            infos_by_url |= {f"{folder}/{name}": info for name, info in files.listing(folder).items()}
        return {url: stamp_of(info) for url, info in infos_by_url.items()}

    def job(self, stage: Stage, artifacts: Artifacts, output: str) -> Job:
        """Returns the job that builds the stage from these upstream artifacts into the folder `output`."""
        names = [name for name in [*stage.needs, *stage.monitors, *self._reported_stages(stage)] if name in artifacts]
        inputs = {stage.input_name(self.graph[name]): artifacts[name].url for name in names}
        if model := self.continued.get(stage.name):
            inputs["continued"] = model.url
        job = Job(
            stage.code.function,
            output,
            arguments=stage.arguments,
            data=self.raw_files[stage.name],
            settings=stage.settings,
            inputs=inputs,
            user_files=stage_files(stage),
        )
        if stage.kind is StageKind.REPORT:
            return replace(job, settings=redacted(job.settings), arguments={"run": asdict(self._run_options(stage))})
        return job

    def recipe(self, stage: Stage, artifacts: Artifacts) -> Recipe:
        """Returns everything that determines the stage's output, given the upstream artifacts."""
        code = stage.code
        # Reduce the path of a user's class or model to its file name, so that moving the file rebuilds nothing.
        paths = [*filter(_is_model_folder, code.models), *filter(is_user_class, code.classes)]
        settings = stage.key_settings
        settings |= {key: files.name_of(files.absolute(value)) for key, value in settings.items() if value in paths}
        if stage.kind is StageKind.REPORT and (sources := self._stated_sources()):
            # The report says where the data came from, so it is rebuilt when that information changes.
            settings |= {"sources of the data": digest_of(sources)[:8]}
        libraries = {name: library_version(name) for name in code.libraries}
        return Recipe(
            settings=_without_secrets(settings),
            inputs=self._input_digests(stage, artifacts),
            data={source: list(map(_without_url, raw)) for source, raw in self.raw_files[stage.name].items()},
            code=code_digests(code.function, *code.classes) | self._declared_digests(stage),
            libraries=libraries | dict(model_versions(stage, self.store)),
        )

    def status(self, stage: Stage, artifacts: Artifacts) -> Status:
        """Returns whether the stage is cached, given the artifacts upstream, and if not, why."""
        if stage.name in self.used:
            return Status(stage.name, self.used[stage.name], "given by --use")
        recipe = self.recipe(stage, artifacts)
        waiting = [name for name in stage.needs if name not in artifacts]
        if stage.name in self.request.force:
            return Status(stage.name, None, "forced")
        if not waiting and (artifact := find_current(self.store, stage, recipe.key)):
            return Status(stage.name, artifact, UP_TO_DATE)
        if not waiting and (stale := self.store.find(stage.name, recipe.key)):
            changes = [f"{name} changed" for name in changed_reads(stale.manifest.reads, stage, self.store)]
            return Status(stage.name, None, summary(changes))
        reasons = [why_pending(self.store, stage, recipe)]
        if waiting:
            reasons.append(f"waits for {summary(waiting, ', ')}")
        return Status(stage.name, None, "; ".join(filter(None, reasons)))

    def statuses(self) -> list[Status]:
        artifacts: Artifacts = {}
        statuses = []
        for stage in self.stages:
            status = self.status(stage, self._with_expected_cloze(stage, artifacts))
            statuses.append(status)
            if status.artifact:
                artifacts[stage.name] = status.artifact
        if files.exists(self.store.url):
            self.store.digests.save()
        return statuses

    def _with_expected_cloze(self, stage: Stage, artifacts: Artifacts) -> Artifacts:
        """Returns the artifacts, with an earlier `cloze` artifact standing in for one that is not built yet.

        This lets `status` show a stage as cached if it reads only one file of `cloze`, which a rebuild will not change.
        """
        if "cloze" in artifacts or "cloze" not in stage.only_file or stage.name in self.used:
            return artifacts
        recipe = self.recipe(self.graph["cloze"], artifacts)
        earlier = cloze_with_same_file(self.store, recipe, stage.only_file["cloze"])
        return artifacts | {"cloze": earlier} if earlier else artifacts

    def pending(self, statuses: list[Status]) -> list[Stage]:
        """Returns the stages to build. Raises if `--only` does not allow one of them."""
        allowed = {*self.targets, *self.request.force}
        # Asking for a system's evaluation also asks for its `fit` stage.
        allowed |= {replace(self.graph[name].id, role="fit").name for name in allowed if role_of(name) == "evaluate"}
        allowed |= {name for name in self.graph if role_of(name) == "overlap"}  # Evaluation needs these stages too.
        for name, artifact, reason in statuses:
            if self.request.only and not artifact and name not in allowed:
                raise InputError(
                    f"--only does not allow building {name}, but that stage has to run ({reason}). "
                    f"Remove --only, or pass the stage's output with --use {name}=URL."
                )
        return [self.graph[status.stage] for status in statuses if not status.artifact]

    @property
    def external(self) -> Artifacts:
        return self.used | {f"{name}.continue_from": artifact for name, artifact in self.continued.items()}

    @property
    def configuration_hash(self) -> str:
        """Returns a hash that is the same for runs with the same stages, settings and paths."""
        urls = [file["url"] for file in self._all_raw_files()]
        stages = [(stage.name, stage.key_settings, user_files(stage.code.classes)) for stage in self.stages]
        external = {name: (artifact.url, artifact.digest()) for name, artifact in self.external.items()}
        return digest_of([sorted(self.targets), stages, urls, external])[:16]

    def _all_raw_files(self) -> Iterator[RawFile]:
        for by_source in self.raw_files.values():
            for raw in by_source.values():
                yield from raw

    def _declared_digests(self, stage: Stage) -> dict[str, str]:
        paths = declared_files(stage.code.classes, stage.code.files)
        described = self.store.digests.describe({path: files.info(path) for path in paths.values()})
        return {name: described[path]["digest"] for name, path in paths.items()}

    def _run_options(self, stage: Stage) -> RunOptions:
        """Returns the run options that a report shows. Of these, only the data's origins are in its cache key."""
        return RunOptions(
            stage=stage.name,
            data=redact(self.request.data or ""),
            preset=self.request.preset_name,
            changed=self.request.changes(self.settings),
            used=list(map(redact, self.request.use)),
            external=[
                DataFile(name=name, size=artifact.size, digest=artifact.digest())
                for name, artifact in self.external.items()
            ],
            origins=self._origins(),
        )

    def _origins(self) -> Origins:
        digests = (file["digest"] for file in self._all_raw_files())
        return {digest: self._recorded_origins[digest] for digest in digests if digest in self._recorded_origins}

    @cached_property
    def _recorded_origins(self) -> Origins:
        return recorded_origins(self.sources.folder, self.settings)

    def _stated_sources(self) -> Settings:
        from_settings = {key: value for key, value in self.settings.items() if is_source_setting(key) and value}
        return from_settings | self._origins()

    def _reported_stages(self, stage: Stage) -> list[str]:
        """Returns all the ancestors of a report stage, which the report describes. Empty for any other stage."""
        if stage.kind is not StageKind.REPORT:
            return []
        return [earlier.name for earlier in with_ancestors(self.graph, stage.needs, self.used)]

    def _input_digests(self, stage: Stage, artifacts: Artifacts) -> dict[str, str | None]:
        digests: dict[str, str | None] = {}
        for name in stage.needs:
            if name in artifacts and _found_no_overlap(artifacts[name]):
                continue  # An `overlap` stage that found no case in the training text does not affect the result.
            artifact = artifacts.get(name)
            file = stage.only_file.get(self.graph[name].role, "")
            label = "/".join(filter(None, [stage.input_name(self.graph[name]), file]))
            digests[label] = artifact.digest(file) if artifact else None
        for name in self._reported_stages(stage):
            digests[name] = _reported_digest(artifacts[name]) if name in artifacts else None
        if model := self.continued.get(stage.name):
            # A checkpoint's file name includes its hash, so hashing the names covers the checkpoints' content.
            digests["continued"] = digest_of([model.digest(), *files.listing(f"{model.url}/{RESUME}")])
        return digests


def cached(statuses: list[Status]) -> Artifacts:
    return {status.stage: status.artifact for status in statuses if status.artifact}


def model_versions(stage: Stage, store: Store) -> Iterator[tuple[str, str]]:
    """Yields the name of each pretrained model that the stage loads, with its version, commit or digest."""
    on_the_hub = {model.name: model for model in hub_models(stage.settings)}
    for name in stage.code.models:
        if _is_model_folder(name):
            yield files.name_of(files.absolute(name)), digest_of(store.describe(files.absolute(name)))[:12]
        elif name in on_the_hub:
            yield name, on_the_hub[name].commit()
        else:
            yield name, library_version(name)


def stage_files(stage: Stage) -> dict[str, str]:
    """Returns the paths of the user's code and declared data files, by name."""
    return user_files(stage.code.classes) | declared_files(stage.code.classes, stage.code.files)


def _found_no_overlap(artifact: Artifact) -> bool:
    return role_of(artifact.manifest.stage) == "overlap" and not any(artifact.manifest.counts["overlaps"].values())


def _reported_digest(artifact: Artifact) -> str:
    """Returns a digest of the outputs, and of the parts of the manifest that a report shows."""
    manifest = artifact.manifest
    # The time differs between identical trainings, so it must stay out of the report's cache key.
    counts = {name: value for name, value in manifest.counts.items() if name != "training_seconds"}
    return digest_of([artifact.digest(), manifest.settings, counts, manifest.adopted])


def _without_secrets(settings: Settings) -> Settings:
    """Redacts credentials. Adds a hash of the originals, so that URLs with different queries get different keys."""
    shown = redacted(settings)
    return shown if shown == settings else shown | {"redacted values": digest_of(settings)[:8]}


def _without_url(file: RawFile) -> DataFile:
    return {"name": files.name_of(file["url"]), "size": file["size"], "digest": file["digest"]}


def _is_model_folder(name: str) -> bool:
    return files.exists(f"{name}/meta.json") or files.exists(f"{name}/config.json")


def _reachable_targets(graph: Graph, given: Collection[str], has_sets: bool) -> tuple[list[str], list[str]]:
    """Returns the stages that can be built from the available data, and the reasons why the others cannot."""

    def skip_reasons(name: str) -> list[str]:
        return [
            stage.skip_reason
            for stage in with_ancestors(graph, [name], given)
            if stage.skip_reason and stage.name not in given
        ]

    missing = list(dict.fromkeys(skip_reasons("evaluate")))
    targets = []
    if missing:
        targets = [stage.name for stage in with_ancestors(graph, ["evaluate"], given) if not skip_reasons(stage.name)]
    if has_sets or "cloze" in given:
        targets.append("report")
    return targets, missing


def _check_names(names: Sequence[str], graph: Graph) -> None:
    for name in names:
        if name not in graph:
            raise InputError(
                f"There is no stage {name!r}. Did you mean {nearest(name, graph)}? "
                "`storycloze status study` lists all stages."
            )


def _check_buildable(built: list[Stage], forced: Sequence[str]) -> None:
    if unbuilt := sorted(set(forced) - {stage.name for stage in built}):
        raise InputError(
            f"--force {unbuilt[0]}: this run does not build that stage. Add it to the stages to run, without --use."
        )
    for stage in built:
        if stage.skip_reason:
            raise InputError(f"{stage.name} cannot run. {stage.skip_reason}")
