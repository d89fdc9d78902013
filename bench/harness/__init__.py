"""Times fusedops beside its peers. Start it with bench/run."""
