"""What lets anyone check the log: digests of its events, receipts that show a change, and where an event came from."""
