"""The node kit, as `docs/nodes.md` shows it to the author of a node type."""

from pathlib import Path

import pytest

from kovan_engine.errors import WorkflowRefused
from kovan_engine.execution import Execution
from kovan_engine.model.run import Run
from kovan_engine.node import NodeError, NodeType, Unsupported, registry
from kovan_engine.node.services import Services
from kovan_engine.workflow import Workflow
from tests.support.engines import chain, node

DOC = (Path(__file__).parents[2] / "docs/nodes.md").read_text()
DOCUMENTED = {}
for block in DOC.split("```python\n")[1:]:
    if "(NodeType)" in (source := block.partition("```")[0]):
        exec(source, DOCUMENTED)


class Stamp(NodeType):
    """Written with plain names, and the methods that read them."""

    known = ("case", "text")
    late_choices = ("case",)

    def __init__(self, node):
        super().__init__(node)
        self.convert = getattr(str, self.choice("case", "upper", "lower"))
        if self.parameters.get("text") == "never":
            raise Unsupported("text may not be never.")
        self.compiled = self.compile(self.parameters)

    async def run(self, call):
        values = await self.compiled.evaluate(call)
        call.state["runs"] = call.state.get("runs", 0) + 1
        file = await call.services.files.write(b"a", "a.txt")

        def stamp(index):
            if not (text := values.get("text", index)):
                raise NodeError("No text")
            return {"json": {"text": self.convert(text), **call.state}, "binary": {"data": file}}

        return [await call.map_items(stamp)]


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    kinds = {"Shout": DOCUMENTED["Shout"], "Pad": DOCUMENTED["Pad"], "Stamp": Stamp}
    for name, kind in kinds.items():
        monkeypatch.setattr(registry, name, kind, raising=False)
    monkeypatch.setattr(registry, "_installed", lambda: {f"acme.{n}": f"{registry.__name__}:{n}" for n in kinds})


async def run(kind, parameters, *rows, **settings):
    workflow = Workflow.parse(chain(node("N", f"acme.{kind}", 1, parameters, **settings)))
    return await Execution(workflow, Run.start(workflow, [{"json": row} for row in rows]), Services()).finish()


def fields(finished):
    return [item["json"] for item in finished.output]


async def test_plain_names_are_evaluated_required_and_the_only_ones_allowed():
    assert fields(await run("Shout", {"text": "={{ $json.a }}"}, {"a": "x"})) == [{"shout": "X"}]
    assert "needs 'text'" in (await run("Shout", {}, {})).error["message"]
    with pytest.raises(WorkflowRefused, match="'volume' is not supported"):
        await run("Shout", {"text": "a", "volume": 11})


async def test_plain_names_have_late_choices_state_files_and_error_items():
    parameters = {"case": "={{ $json.case }}", "text": "={{ $json.a }}"}
    rows = [{"case": "lower", "a": "X"}, {"case": "lower"}]
    finished = await run("Stamp", parameters, *rows, onError="continueRegularOutput")
    assert fields(finished) == [{"text": "x", "runs": 1}, {"error": "No text"}]
    assert finished.output[0]["binary"]["data"]["fileName"] == "a.txt"
    assert finished.node_runs[-1][1]["failedItems"] == [{"item": 1, "message": "No text"}]
    assert [reason.kind for reason in finished.reasons] == ["continued"]
    assert (await run("Stamp", parameters, *rows)).error["context"] == {"itemIndex": 1}


@pytest.mark.parametrize(
    ("parameters", "texts"),
    [
        ({}, ["         a", "         b"]),
        ({"width": "={{ $json.width }}", "options": {"filler": "={{ $json.text }}"}}, ["aa", "bb"]),
        ({"width": 2, "side": "={{ $json.side }}"}, ["a ", "b "]),
        # It does not apply, so its expression is not evaluated, which here would fail for lack of a sandbox.
        ({"width": 2, "side": "right", "options": {"filler": "={{ 1 + 1 }}"}}, ["a ", "b "]),
    ],
    ids=["defaults", "once", "late", "when"],
)
async def test_declared_parameters_get_their_values(parameters, texts):
    rows = [{"text": "a", "width": 2, "side": "right"}, {"text": "b", "width": 5, "side": "right"}]
    assert fields(await run("Pad", {"text": "={{ $json.text }}"} | parameters, *rows)) == [{"text": t} for t in texts]


async def test_declared_parameters_are_checked():
    assert "needs 'text'" in (await run("Pad", {}, {})).error["message"]
    with pytest.raises(WorkflowRefused, match=r"side 'top' is not supported\. Use one of: left, right"):
        await run("Pad", {"text": "a", "side": "top"})
