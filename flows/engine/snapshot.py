"""Verifies that the inputs a stage reads are the ones from which its cache key was computed.

A stamp is a hash of a file's metadata. An attempt is one try at building a stage, and cannot be resumed once it has
been invalidated.
"""

from common.errors import StageError, TransientError
from flows.engine.plan import Artifacts, Plan
from flows.graph.stage import Stage
from flows.store.digests import digest_of


class InputSnapshot:
    """The state of a stage's input files, code and upstream artifacts just before it runs."""

    def __init__(self, plan: Plan, stage: Stage, artifacts: Artifacts) -> None:
        self._plan = plan
        self._stage = stage
        self._artifacts = artifacts
        self._stamps = plan.refresh_input_files(stage)
        self.recipe = plan.recipe(stage, artifacts)

    @property
    def stamp(self) -> str:
        """Returns a hash that changes when any input file is written.

        It is empty for a training stage, which reads its input files only at startup.
        """
        return digest_of(sorted(self._stamps.values())) if self._stamps and not self._stage.trains else ""

    def require_ready(self) -> None:
        """Raises if an input or the code changed while the stage waited for a free core or GPU."""
        if problem := self._changed_artifact() or self._changed_recipe():
            raise problem

    def require_unchanged(self, folder: str) -> None:
        """Raises, and invalidates the attempt, if anything changed while the stage ran."""
        problem = self._changed_artifact() or self._changed_file()
        # Training loads its code at startup, so a later code update must not discard days of work.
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
        before = self._stamps
        now = self._plan.refresh_input_files(self._stage)
        changed = [url for url in before | now if before.get(url) != now.get(url)]
        if not changed:
            return None
        # Training is not discarded for a file whose timestamp changed but whose content did not.
        if self._stage.trains and not self._plan.recipe(self._stage, self._artifacts).file_changes(self.recipe):
            return None
        return TransientError(f"{changed[0]} changed while it was being read")

    def _changed_recipe(self) -> StageError | None:
        now = self._plan.recipe(self._stage, self._artifacts)
        changes = now.user_changes(self.recipe) + now.code_changes(self.recipe)
        return TransientError(f"during the run, {changes[0]}") if changes else None
