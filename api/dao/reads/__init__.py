"""What anyone may read about a DAO: its members, proposals, loans, history and totals."""
