"""A private PostgreSQL cluster that starts with its first user and stops with its last."""

from ledgerfold.schema.embedded.folders import default_folder
from ledgerfold.schema.embedded.sharing import embedded_postgres, temporary_postgres

__all__ = ["default_folder", "embedded_postgres", "temporary_postgres"]
