"""Tables: their cells, their header, the roles of their columns, and known layouts."""
