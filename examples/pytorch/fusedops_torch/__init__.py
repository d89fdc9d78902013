"""Fused training kernels for PyTorch, each compiled on first use."""
