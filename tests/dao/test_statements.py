"""Requests that share a statement."""

import asyncio
import json

import psycopg
import pytest
from psycopg.sql import SQL

from ledgerfold.readmodel.dao.queries.statements import Statements, for_each_request, set_apart


class Counted(Statements):
    sent, is_stuck = 0, False

    async def fetch(self, query, asked):
        self.sent += 1
        if self.is_stuck:
            await asyncio.sleep(0)
            raise TimeoutError
        return await super().fetch(query, asked)


@pytest.fixture
def statements(database):
    return Counted(database)


def ask(statements, expression, arguments):
    slot = set_apart(arguments[0], values := {})
    query = SQL("select {}::text").format(for_each_request(SQL(expression).format(slot), values))
    statement = statements.add(expression, query, json.loads)
    return asyncio.gather(*(statement.ask({slot.name: each}) for each in arguments), return_exceptions=True)


async def test_each_request_gets_the_answer_to_its_own_text(statements):
    texts = ["'", '"', "\\", "%s", "{}", "<asked>", "", "é", "'); select 1; --"]
    assert (await ask(statements, "{} || '.'", texts), statements.sent) == ([f"{text}." for text in texts], 1)


async def test_a_request_that_fails_fails_alone(statements):
    found = await ask(statements, "1000 / {}", list(range(40)))
    assert isinstance(found[0], psycopg.errors.DivisionByZero)
    assert found[1:] == [1000 // number for number in range(1, 40)]


@pytest.mark.parametrize(("requests", "sent"), [(1, 1), (100, 101)])
async def test_requests_do_not_wait_out_one_timeout_after_another(statements, requests, sent):
    statements.is_stuck = True
    found = await ask(statements, "{}", list(range(requests)))
    assert (set(map(type, found)), statements.sent) == ({TimeoutError}, sent)
