-- What was brought over from an ourdao-backend database.

-- Its row for each imported event, whole. The log holds XDR that was made from this.
create table ledgerfold.imported_events (
    position bytea not null,
    epoch smallint not null,
    original jsonb not null,
    imported_at timestamptz not null default now(),
    primary key (position, epoch)
);
create trigger append_only before update or delete or truncate on ledgerfold.imported_events
    for each statement execute function ledgerfold.refuse_change();
alter table ledgerfold.imported_events enable always trigger append_only;

-- Its audit entries and halts, by their ids there, so that a second import repeats none.
create table ledgerfold.imported_records (
    kind text not null check (kind in ('audit', 'halt')),
    id bigint not null,
    made_at timestamptz not null,
    primary key (kind, id, made_at)
);
