"""What `make docs` writes."""

import json

import schemathesis

from ledgerfold.readmodel.dao import dao
from tests.api.serving import serving
from tests.docs.generate import generated
from tests.docs.pages import ROOT

DOCUMENT = json.loads((ROOT / "docs/openapi.json").read_text(encoding="utf-8"))


def test_the_reference_is_current():
    stale = [name for name, text in generated().items() if (ROOT / name).read_text(encoding="utf-8") != text]
    assert stale == [], "Run `make docs`, and commit what it writes."


def test_the_document_is_valid_openapi_with_a_summary_for_each_operation():
    schemathesis.openapi.from_dict(DOCUMENT).validate()
    assert [
        path for path, methods in DOCUMENT["paths"].items() if not all(each["summary"] for each in methods.values())
    ] == []


async def test_a_server_with_private_notifications_does_not_list_their_table(database_url):
    async with serving(database_url, [dao], private_notifications=True) as api:
        listed = (await api.json("/docs/json"))["paths"]
    table = "/api/v1/models/dao/notifications"
    assert {path for path in DOCUMENT["paths"] if "/dao/" in path} - listed.keys() == {table, table + "/{id}"}
