"""Calorimeter events from Geant4: showers are simulated once, cached on voxels, and reused."""
