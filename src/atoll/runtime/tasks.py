"""Tasks that run side by side and talk through channels. Each is a thread, but only one runs at a time."""

from __future__ import annotations

import contextvars
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from atoll.ir import Diagnostic, Op


class Tasks:
    """The tasks of one outermost `run`. A send never waits; a receive waits until there is a message."""

    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._count = 1
        self._waiting: dict[int, tuple[Op | None, Callable[[], object]]] = {}
        self._channels: dict[Hashable, deque[tuple[Op, Any]]] = defaultdict(deque)
        self._failure: BaseException | None = None

    def run(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        """Gives the jobs' results, or raises the first error of any."""
        results: dict[int, Any] = {}
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(self._work, job, index, results), daemon=True)
            for index, job in enumerate(jobs)
        ]
        with self._turn:
            self._count += len(threads)
            for thread in threads:
                thread.start()
            self._wait(None, lambda: len(results) == len(jobs))
        return [results[index] for index in range(len(jobs))]

    def send(self, op: Op, channel: Hashable, message: Any) -> None:
        self._channels[channel].append((op, message))

    def receive(self, op: Op, channel: Hashable) -> Any:
        with self._turn:
            self._wait(op, lambda: self._channels[channel])
        return self._channels[channel].popleft()[1]

    def check_all_received(self) -> None:
        for sender, _ in (message for channel in self._channels.values() for message in channel):
            raise sender.error("sends what nothing receives")

    def _work(self, job: Callable[[], Any], index: int, results: dict[int, Any]) -> None:
        with self._turn:
            try:
                results[index] = job()
            except Exception as error:  # the task that waits for this one raises it
                self._failure = self._failure or error
            self._count -= 1
            self._turn.notify_all()

    def _wait(self, op: Op | None, is_ready: Callable[[], object]) -> None:
        self._waiting[threading.get_ident()] = op, is_ready
        self._turn.notify_all()
        while self._failure is None and not is_ready():
            if len(self._waiting) == self._count and not any(ready() for _, ready in self._waiting.values()):
                self._failure = self._deadlock()
            else:
                self._turn.wait()
        del self._waiting[threading.get_ident()]
        if self._failure is not None:
            raise self._failure

    def _deadlock(self) -> Exception:
        first, *others = sorted((op for op, _ in self._waiting.values() if op), key=lambda op: (op.loc.line, op.name))
        notes = (Diagnostic(op.loc, f"'{op.name}' op waits too", "note") for op in others)
        return first.error("waits for a message that nothing can send: the program is deadlocked", *notes)
