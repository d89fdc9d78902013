"""Compiles each fusedops call on first use, and runs it. It knows no framework, and each package has a copy of it."""
