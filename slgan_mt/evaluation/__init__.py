"""Scores, calibration and mistakes."""
