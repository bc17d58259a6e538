"""A folder that `kovan integrations add` did not fill, such as n8n's own, starts with no descriptions."""

import json
import shutil

from tests.support.engines import shared_loop
from tests.support.packages import SOURCES, install, package_node
from tests.support.served_workflows import chain, webhook
from tests.support.serving import serving

pytestmark = shared_loop


def add_part_of_shop(folder, name, **listed):
    package = shutil.copytree(SOURCES / "n8n-nodes-shop", folder / "node_modules" / name)
    (package / "package.json").write_text(json.dumps({"name": name, "version": "1.0.0", "n8n": listed}))


async def test_a_server_describes_a_package_that_gives_only_a_credential_type(shop, tmp_path):
    folder = install(tmp_path / "packages")
    add_part_of_shop(folder, "n8n-nodes-shop", nodes=["Orders.node.js"])
    add_part_of_shop(folder, "n8n-nodes-base", credentials=["ShopApi.credentials.js"])
    add_part_of_shop(folder, "n8n-nodes-broken", nodes=7)
    workflow = chain("get", webhook("get"), package_node("Orders", "shop.orders", 1, ["shopApi"], order="5"))
    settings = {"KOVAN_INTEGRATIONS": str(folder), "KOVAN_CREDENTIALS": json.dumps(shop.credentials())}
    async with serving(tmp_path, [workflow], **settings) as served:
        assert await served.hook("get") == (200, {"order": "5", "detail": "short"})
