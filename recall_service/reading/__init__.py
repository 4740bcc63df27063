"""Reading what is stored without ranking it: sessions, turns, literals, the journal and export."""
