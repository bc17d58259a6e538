"""A workflow's main connections, and the searches that the scheduler makes in them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kovan_common.view.graph import reachable


class Connection(NamedTuple):
    sender: str
    output: int
    target: str
    input: int


class Graph:
    def __init__(self, names: Iterable[str], links: Iterable[Connection]) -> None:
        self.outgoing: dict[str, list[Connection]] = {name: [] for name in names}
        # By input, so the length is the node's width: its highest connected input, plus one.
        self.incoming: dict[str, list[list[Connection]]] = {name: [] for name in self.outgoing}
        for link in links:
            self.outgoing[link.sender].append(link)
            inputs = self.incoming[link.target]
            inputs.extend([] for _ in range(len(inputs), link.input + 1))
            inputs[link.input].append(link)
        self._ancestors: dict[str, set[str]] = {}

    def parents(self, name: str) -> Iterator[str]:
        return (link.sender for links in self.incoming[name] for link in links)

    def children(self, name: str) -> Iterator[str]:
        return (link.target for link in self.outgoing[name])

    def ancestors(self, name: str) -> set[str]:
        if name not in self._ancestors:
            self._ancestors[name] = reachable(name, self.parents) - {name}
        return self._ancestors[name]

    def ancestors_avoiding(self, name: str, avoided: str) -> set[str]:
        return reachable(name, lambda each: set(self.parents(each)) - {avoided}) - {name}

    def descendants(self, name: str) -> set[str]:
        return reachable(name, self.children) - {name}

    def is_in_loop(self, name: str) -> bool:
        return not {name, *self.ancestors(name)}.isdisjoint(self.children(name))

    def ancestors_in_order(self, name: str) -> list[str]:
        """Depth first, skipping the current path. Each node's list is built once, and a repeat moves to the end."""
        lists: dict[str, dict[str, None]] = {}
        path = {name: (self.parents(name), dict[str, None]())}
        while path:
            current = next(reversed(path))
            parents, found = path[current]
            parent = next(parents, None)
            if parent is None:
                del path[current]
                lists[current] = found
                if path:
                    _move_to_end(path[next(reversed(path))][1], [current, *found])
            elif parent in lists:
                _move_to_end(found, [parent, *lists[parent]])
            elif parent not in path:
                path[parent] = (self.parents(parent), {})
        return list(lists[name])


def _move_to_end(ordered: dict[str, None], names: list[str]) -> None:
    for name in names:
        ordered.pop(name, None)
        ordered[name] = None
