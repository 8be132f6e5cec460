"""Ranks, ZeRO and CUDA graphs."""
