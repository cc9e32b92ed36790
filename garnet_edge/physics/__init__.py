"""The figures that a trigger is judged by, each with a bootstrap error drawn over showers."""
