"""Readers of galmap's files, for `galmap.read` and the plots."""
