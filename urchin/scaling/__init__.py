"""Planning and fitting IsoFLOP studies."""
