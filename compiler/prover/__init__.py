"""The gates of a coalition, decided on decision diagrams."""
