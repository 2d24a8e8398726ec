"""Benchmarks of galmap's stages against baseline libraries."""
