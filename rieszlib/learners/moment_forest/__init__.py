"""An honest forest of local moment conditions."""
