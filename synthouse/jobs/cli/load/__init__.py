"""`synthouse load`: copies the published twin into a database, with its keys as constraints."""
