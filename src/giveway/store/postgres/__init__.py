"""PostgreSQL: the same SQL, with leases and mailboxes in place of file locks and a socket."""
