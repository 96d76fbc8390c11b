"""IsoFLOP studies: planning, running and fitting them."""
