"""The train state, optimisers, objectives and the loop."""
