"""The fields that these exports have are those of `n8n export:workflow --backup`, and of n8n's API."""

from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import eventually, serving
from tests.support.visitors import signed_in


def exported(name, *nodes, **fields):
    published = {"active": True, "isArchived": False, "versionId": "v1", "activeVersionId": "v1"}
    return chain(name, *nodes or (webhook(name), assign(v=name))) | published | fields


async def test_only_what_n8n_would_run_goes_live_and_the_rest_is_listed_with_its_remedy(tmp_path):
    off = {"active": False, "activeVersionId": None}
    every_second = node("scheduleTrigger", rule={"interval": [{"field": "seconds", "secondsInterval": 1}]})
    older = chain("api", webhook("api"), assign(v="published"))
    workflows = [
        exported("live"),
        exported("a-backup", id="live", versionId="v2"),  # it comes first by name, and has the same id
        exported("draft", versionId="v2"),
        exported("archived", isArchived=True, **off),
        exported("inactive", **off),
        exported("ticks", every_second, **off),
        exported("api", versionId="v2", activeVersion={key: older[key] for key in ("nodes", "connections")}),
        exported("child", node("executeWorkflowTrigger"), assign(v="child"), **off),
        exported("parent", webhook("parent"), node("executeWorkflow", workflowId={"value": "child"})),
    ]
    async with serving(tmp_path, workflows) as served:
        answers = [await served.hook(path) for path in ("live", "api", "parent")]
        assert answers == [(200, {"v": value}) for value in ("live", "published", "child")]
        assert {(await served.hook(path))[0] for path in ("draft", "archived", "inactive", "a-backup")} == {404}

        listed = (await served.api("GET", "workflows"))[1]
        reasons = {each["id"]: each["reason"] for each in listed["heldBack"]}
        assert sorted(reasons) == ["archived", "child", "draft", "inactive", "ticks"]
        assert "--published" in reasons["draft"] and "isArchived" in reasons["archived"]
        assert sorted(each["id"] for each in listed["data"]) == ["api", "live", "parent"]
        page = (await served.request("GET", "/executions/workflows", headers=await signed_in(served)))[1].decode()
        assert all(f"{name}.json" in text for name in reasons for text in (page, served.log.read_text()))

        served.write(exported("inactive", **off | {"active": True}))
        served.write(exported("live", webhook("live"), node("unknown"), **off))

        async def have_swapped():
            return [(await served.hook(path))[0] for path in ("inactive", "live")] == [200, 404]

        await eventually(have_swapped)
        assert not await served.executions(workflowId="ticks")
