"""The `[[webhooks]]` entries, as the operator wrote them."""

import base64
from collections.abc import Mapping
from typing import Any, TypeVar

from ledgerfold.api.parameters import EVENT_FILTERS
from ledgerfold.indexer.feed import Filter
from ledgerfold.indexer.sender import Webhook
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.position import LAST_LEDGER
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.files import PROJECT_FILE, read_variables, read_webhook_entries, refuse_unknown_keys
from ledgerfold.scripts.forms import HTTP_URL, Form, matching, whole

T = TypeVar("T")


def _keys(text: str) -> tuple[bytes, ...]:
    keys = tuple(base64.b64decode(each.removeprefix("whsec_"), validate=True) for each in text.split())
    if not all(24 <= len(key) <= 64 for key in keys):
        raise ValueError
    return keys


_SECRETS = Form("whsec_ and 24 to 64 random bytes in base64, as from `openssl rand -base64 32`", _keys, secret=True)
_VARIABLE = matching(r"(?!whsec_)[A-Z_][A-Z0-9_]*", "the name of an environment variable, in capitals", secret=True)
_FORMS: dict[str, Form[Any]] = {
    "name": matching(r"[a-z0-9][a-z0-9_-]{0,39}", "1 to 40 lower-case letters, digits, dashes and underscores"),
    "url": HTTP_URL,
    "url_env": _VARIABLE,
    "secret_env": _VARIABLE,
    "from_ledger": whole(1, LAST_LEDGER),
    **{each.name: Form(each.expected, each.parse) for each in EVENT_FILTERS},
}


def configured_webhooks() -> list[Webhook]:
    variables = read_variables()
    webhooks: dict[str, Webhook] = {}
    for number, entry in enumerate(read_webhook_entries(), 1):
        source = f"[[webhooks]] entry {number} in {PROJECT_FILE}"
        webhook = _webhook(entry, source, variables)
        if webhooks.setdefault(webhook.name, webhook) is not webhook:
            raise LedgerfoldError(f"{source} repeats the name {webhook.name!r}. Each needs its own, for its cursor.")
    return list(webhooks.values())


def _webhook(entry: Mapping[str, object], source: str, variables: Mapping[str, str]) -> Webhook:
    refuse_unknown_keys(entry, _FORMS, source)
    given = {key: _FORMS[key].read(f"{key} of {source}", str(value)) for key, value in entry.items()}
    if not {"name", "secret_env"} <= given.keys() or ("url" in given) == ("url_env" in given):
        raise LedgerfoldError(f"{source} needs a name, a secret_env, and either a url or a url_env.")

    def from_variable(key: str, form: Form[T]) -> T:
        if (name := given[key]) not in variables:
            raise LedgerfoldError(f"{name} is not set, and {key} of {source} names it. Expected {form.expected}.")
        return form.read(name, variables[name])

    return Webhook(
        given["name"],
        Endpoint(given.get("url") or from_variable("url_env", HTTP_URL)),
        from_variable("secret_env", _SECRETS),
        Filter(**{each.name: given[each.name] for each in EVENT_FILTERS if each.name in given}),
        given.get("from_ledger"),
    )
