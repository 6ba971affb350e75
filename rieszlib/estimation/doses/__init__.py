"""The dose-response curve."""
