-- Who does each job. Rows rather than advisory locks, so that they expire and work through a pooler.
create table ledgerfold.leases (
    job text primary key,
    holder uuid not null,
    expires_at timestamptz not null
);

-- The processes that hold transactions open, by the application_name of their connections.
create table ledgerfold.processes (
    name text primary key,
    seen_at timestamptz not null
);

-- The timeline that a replica follows; see schema/replicas.py. Postgres shows it only to pg_read_all_stats, which also
-- sees every session's queries. So the API's role borrows the owner's right for this one number.
create function ledgerfold.followed_timeline() returns integer language sql security definer set search_path = ''
as 'select received_tli from pg_catalog.pg_stat_wal_receiver';
