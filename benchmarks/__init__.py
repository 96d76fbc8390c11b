"""Speed, memory and quality against peers. This is the only place where peers are imported."""
