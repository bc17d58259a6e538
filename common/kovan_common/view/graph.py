"""Searches over a workflow's connections."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any


class Graph:
    """Built from n8n's `connections`: sender, then connection type, then output, then a list of targets."""

    def __init__(self, connections: Mapping[str, Any]) -> None:
        feeds: defaultdict[str, list[tuple[int, str, int]]] = defaultdict(list)
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        self._served: defaultdict[str, list[str]] = defaultdict(list)
        for sender, kinds in connections.items():
            for kind, outputs in kinds.items():
                for output, targets in enumerate(outputs or ()):
                    for target in targets or ():
                        if kind == "main":
                            feeds[target["node"]].append((target.get("index", 0), sender, output))
                            self._children[sender].append(target["node"])
                        else:
                            self._served[sender].append(target["node"])
        self._feeds = {name: sorted(links, key=lambda link: link[0]) for name, links in feeds.items()}
        self._upstream: dict[str, dict[str, int]] = {}
        self._downstream: dict[str, set[str]] = {}

    def upstream(self, name: str) -> dict[str, int]:
        """Every node that feeds `name`, however far back, with the output by which it does. The nearest path wins."""
        if (found := self._upstream.get(name)) is None:
            found = self._upstream[name] = {}
            queue = [name]
            for receiver in queue:
                for _, sender, output in self._feeds.get(receiver, ()):
                    if sender not in found:
                        found[sender] = output
                        queue.append(sender)
        return found

    def downstream(self, name: str) -> set[str]:
        """`name`, and every node that its items can reach."""
        if (found := self._downstream.get(name)) is None:
            found = self._downstream[name] = reachable(name, self._children.__getitem__)
        return found

    def ancestors(self, name: str) -> set[str]:
        """The nodes that `name` may trace its items to. For an AI tool, those of the nodes that it serves."""
        served = reachable(name, self._served.__getitem__)
        return {ancestor for node in served for ancestor in self.upstream(node)}


def reachable(start: str, neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """`start`, and every node that some path leads to from it."""
    found, queue = {start}, [start]
    for name in queue:
        fresh = set(neighbours(name)) - found
        found |= fresh
        queue += fresh
    return found
