"""Implements `make gpu-check`. The tests run the same comparisons on the CUDA emulator."""
