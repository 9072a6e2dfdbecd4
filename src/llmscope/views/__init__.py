"""Results as `rows`, written in the machine `formats`, and as `pictures`, which alone need Rich."""
