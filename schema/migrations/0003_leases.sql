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
