"""From an event to the bytes that carried it, through the real command."""

from hashlib import sha256

import httpx


def test_an_auditor_walks_from_an_event_to_the_bytes_that_carried_it(ledgerfold, history):
    running = ledgerfold.start("run", "--watch", history.contract, API_KEYS="l0ng-t0ken=archive:read")
    [event] = running.until(lambda: (ledgerfold.get("/api/v1/events", limit=1) or {}).get("items"))
    path, key = f"/events/{event['id']}/provenance", {"authorization": "Bearer l0ng-t0ken"}
    with httpx.Client(base_url=f"{ledgerfold.url}/api/v1", headers=key, trust_env=False) as api:
        running.until(lambda: api.get(path).json()["bodyStatus"] == "kept")
        origin = api.get(path).json()
        body = api.get(f"/sources/response-archive/{origin['responseId']}/body").json()["body"]
    assert sha256(body.encode()).hexdigest() == origin["bodyHash"]
    assert event["id"] in body
    assert (running.stop(), "t0ken" in running.stderr) == (0, False)
