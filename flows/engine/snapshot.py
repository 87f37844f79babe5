"""Makes sure that a stage has read what its key was made from."""

from common.errors import StageError, TransientError
from flows.engine.plan import Artifacts, Plan
from flows.graph.stage import Stage
from flows.store.digests import digest_of


class InputSnapshot:
    """A stage's files, code and needed artifacts, as they are when it is about to run."""

    def __init__(self, plan: Plan, stage: Stage, artifacts: Artifacts) -> None:
        self._plan, self._stage, self._artifacts = plan, stage, artifacts
        self._stamps = plan.read_files(stage)
        self.recipe = plan.recipe(stage, artifacts)

    @property
    def stamp(self) -> str:
        """Returns a stamp that changes when any input file is written. Training reads its files at once."""
        return digest_of(sorted(self._stamps.values())) if self._stamps and not self._stage.trains else ""

    def require_ready(self) -> None:
        """Raises if anything changed while the stage waited for a slot."""
        if problem := self._changed_artifact() or self._changed_recipe():
            raise problem

    def require_unchanged(self, folder: str) -> None:
        """Raises, and invalidates the attempt, if anything changed while the stage ran."""
        problem = self._changed_artifact() or self._changed_file()
        # A training process loads its code at the start. It would lose days to an update that it never saw.
        if not self._stage.trains:
            problem = problem or self._changed_recipe()
        if problem:
            self._plan.store.invalidate(folder)
            raise problem

    def _changed_artifact(self) -> StageError | None:
        continued = self._plan.continued.get(self._stage.name)
        for artifact in filter(None, [*map(self._artifacts.get, self._stage.needs), continued]):
            if damage := self._plan.store.integrity_error(artifact):
                return StageError(f"{artifact.url} changed during the run: {damage}. Run the same command again.")
        return None

    def _changed_file(self) -> StageError | None:
        before, now = self._stamps, self._plan.read_files(self._stage)
        changed = [url for url in before | now if before.get(url) != now.get(url)]
        # Training is not thrown away for a file that was only touched.
        if changed and (
            not self._stage.trains or self._plan.recipe(self._stage, self._artifacts).file_changes(self.recipe)
        ):
            return TransientError(f"{changed[0]} changed while it was being read")
        return None

    def _changed_recipe(self) -> StageError | None:
        now = self._plan.recipe(self._stage, self._artifacts)
        changes = now.user_changes(self.recipe) + now.code_changes(self.recipe)
        return TransientError(f"while the run went on, {changes[0]}") if changes else None
