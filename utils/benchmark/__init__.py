"""The benchmark behind utils/bench. The tests share its networks."""
