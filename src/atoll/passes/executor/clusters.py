"""Which guarded steps share a branch op, and in what order everything runs.

Steps that hang on one choice and feed each other stay together if they can. They cannot where a path leaves them and
comes back, as it does from a conditional through the loss to its gradient.
"""

from __future__ import annotations

import heapq
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field

from .guards import Choice, Step


@dataclass(eq=False)
class _Cluster:
    steps: list[Step] = field(default_factory=list)  # those not yet given out
    waiting: int = 0  # edges that come in from steps not yet given out


def clusters(choices: Mapping[Step, Choice | None], closing: Container[Step]) -> Iterator[list[Step]]:
    """The steps in runs of one choice each. The `closing` ones end their choice: their users come in a later run."""
    return _Schedule(choices, closing).runs()


class _Schedule:
    def __init__(self, choices: Mapping[Step, Choice | None], closing: Container[Step]) -> None:
        self.choices = choices
        self.positions = {step: position for position, step in enumerate(choices)}
        self.inside: dict[Step, list[Step]] = {step: [] for step in choices}  # what it waits for in its own cluster
        self.outside_users: dict[Step, list[Step]] = {step: [] for step in choices}
        self.blocked = dict.fromkeys(choices, 0)
        for step, choice in choices.items():
            for source in step.after:
                if choice is not None and choices.get(source) == choice and source not in closing:
                    self.inside[step].append(source)
                elif source in choices:
                    self.outside_users[source].append(step)
                    self.blocked[step] += 1
        self.cluster_of = self._connect()
        self.ready: list[tuple[int, _Cluster]] = []
        for cluster in dict.fromkeys(self.cluster_of.values()):
            self._offer(cluster)

    def runs(self) -> Iterator[list[Step]]:
        awaited = (step for step, users in self.outside_users.items() if users and step in self.blocked)
        while self.blocked:
            run = self._take_ready() if self.ready else self._split(self.cluster_of[next(awaited)])
            yield run
            for step in run:
                del self.blocked[step]
                for user in self.outside_users[step]:
                    self.blocked[user] -= 1
                    self.cluster_of[user].waiting -= 1
                    self._offer(self.cluster_of[user])

    def _connect(self) -> dict[Step, _Cluster]:
        leaders = {step: step for step in self.choices}

        def leader(step: Step) -> Step:
            while leaders[step] is not step:
                leaders[step] = leaders[leaders[step]]
                step = leaders[step]
            return step

        for step, sources in self.inside.items():
            for source in sources:
                leaders[leader(step)] = leader(source)
        cluster_of: dict[Step, _Cluster] = {}
        for step in self.choices:
            cluster = cluster_of[step] = cluster_of.setdefault(leader(step), _Cluster())
            cluster.steps.append(step)
            cluster.waiting += self.blocked[step]
        return cluster_of

    def _offer(self, cluster: _Cluster) -> None:
        if not cluster.waiting:
            heapq.heappush(self.ready, (self.positions[cluster.steps[-1]], cluster))

    def _take_ready(self) -> list[Step]:
        """The first cluster that can run, and those of its choice that follow at once."""
        run = heapq.heappop(self.ready)[1].steps
        choice = self.choices[run[0]]
        while choice is not None and self.ready and self.choices[self.ready[0][1].steps[0]] == choice:
            run += heapq.heappop(self.ready)[1].steps
        return run

    def _split(self, cluster: _Cluster) -> list[Step]:
        """As much of a cluster as can run and is awaited outside it."""
        stuck: set[Step] = set()
        for step in cluster.steps:
            if self.blocked[step] or not stuck.isdisjoint(self.inside[step]):
                stuck.add(step)
        wanted: set[Step] = set()
        for step in reversed(cluster.steps):
            if step in wanted or (self.outside_users[step] and step not in stuck):
                wanted.update([step], self.inside[step])
        run = [step for step in cluster.steps if step in wanted]
        cluster.steps = [step for step in cluster.steps if step not in wanted]
        return run
