"""Code that tests, benchmarks and scripts share. `fixtures` holds the pytest plugins."""
