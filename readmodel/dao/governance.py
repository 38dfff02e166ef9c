"""Who runs the DAO, and the log of what they did."""

from ledgerfold.readmodel import Event
from ledgerfold.readmodel.dao.events import AdminAdded, Administered, AdminRemoved, Initialized, PolicyChanged
from ledgerfold.readmodel.dao.model import Dao, projection, symbol_of
from ledgerfold.readmodel.dao.tables import Admin, AdminLogEntry


@projection.on
def initialized(event: Initialized, dao: Dao) -> None:
    dao.state.saw_init, dao.state.base_token = True, event.base_token
    for address in event.admins:
        dao.admins.add(Admin(address))
    _log(dao, event)


@projection.on
def admin_added(event: AdminAdded, dao: Dao) -> None:
    dao.admins.add(Admin(event.admin))
    _log(dao, event)


@projection.on
def admin_removed(event: AdminRemoved, dao: Dao) -> None:
    del dao.admins[event.admin]
    _log(dao, event)


@projection.on
def policy_changed(event: PolicyChanged, dao: Dao) -> None:
    if event.new:
        state = dao.state
        state.default_penalty_bps, state.editing_period = event.new.default_penalty_bps, event.new.editing_period
    _log(dao, event)


@projection.on
def administered(event: Administered, dao: Dao) -> None:
    _log(dao, event)


def _log(dao: Dao, event: Event) -> None:
    dao.admin_log.add(AdminLogEntry(event.origin.id, symbol_of(event)))
