"""Tables: reading, schema, blocks of rows, their derived forms, and weightings of the rows."""
