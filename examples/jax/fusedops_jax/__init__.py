"""Fused training kernels for JAX, each compiled on first use."""
