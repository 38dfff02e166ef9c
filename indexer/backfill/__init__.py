"""History from whole ledgers, for what `getEvents` no longer reaches."""
