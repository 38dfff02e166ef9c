-- Running totals, which one process adds to and any other can publish.
create table ledgerfold.counters (
    name text,
    label text,
    value double precision not null,
    primary key (name, label)
);
