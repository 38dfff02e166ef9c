"""The routes of ourdao-backend, for clients that were written against it."""
