"""Reading one DAO's tables. Each answer is one statement, and so one snapshot."""
