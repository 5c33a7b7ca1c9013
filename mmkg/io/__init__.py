"""Reading users' tables, pictures and RDF."""
