"""Races quantizers on trained models and real inputs."""
