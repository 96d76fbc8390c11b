"""Planning and fitting IsoFLOP studies. `urchin.experiments.scaling` runs them."""
