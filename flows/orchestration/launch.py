"""A run as the flow's tasks see it. It may have had a head start, while a temporary server was starting."""

from collections import defaultdict
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from uuid import UUID

from flows.build import Listener, started
from flows.configuration.request import Request
from flows.execution.jobs import Event
from flows.orchestration.threads import StageThreads
from flows.terminal import Terminal

CHECKS = "checks"


class Launch(ExitStack):
    """Leaving it stops the stages' processes."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        # What has been said that Prefect has yet to hear. None ends a stage's events.
        self._unheard: dict[str, SimpleQueue[Event | None]] = defaultdict(SimpleQueue)
        self._threads: StageThreads | None = None
        self._begun: dict[str, Future[bool]] = {}
        self.flow_run: UUID | None = None
        with ExitStack() as stack:
            self.terminal = stack.enter_context(Terminal("checking the input"))
            self.builder = stack.enter_context(started(request, self._keeping(CHECKS)))
            self.push(stack.pop_all())

    def begin_stages(self) -> None:
        self._threads = StageThreads(self.builder, self._keeping)

    def build_without_tasks(self) -> None:
        StageThreads(self.builder, self._keeping).wait()

    def hand_over(self, flow_run: UUID, track_checks: Listener) -> None:
        """From now on, stages begin only in tasks."""
        self.flow_run = flow_run
        self._begun = self._threads.hand_over() if self._threads else {}
        self._unheard[CHECKS].put(None)
        self._pass_on(CHECKS, track_checks)

    def build(self, stage: str, track: Listener) -> bool:
        """Whether it had to run. One that has begun already is followed to its end, from its first event."""
        if future := self._begun.get(stage):
            future.add_done_callback(lambda _: self._unheard[stage].put(None))
            self._pass_on(stage, track)
            return future.result()
        return self.builder.build(self.builder.plan.graph[stage], partial(self._show, stage, track))

    def _keeping(self, stage: str) -> Listener:
        return partial(self._show, stage, self._unheard[stage].put)

    def _show(self, stage: str, track: Listener, event: Event) -> None:
        self.terminal.show(stage, event)
        track(event)

    def _pass_on(self, stage: str, track: Listener) -> None:
        for event in iter(self._unheard[stage].get, None):
            track(event)


# What the flow takes up, in place of a launch of its own.
HEAD_START: ContextVar[Launch | None] = ContextVar("head_start", default=None)
# Of a flow that this process calls: the request with its credentials, which the parameters lack.
LOCAL_REQUEST: ContextVar[Request | None] = ContextVar("local_request", default=None)
