"""Refusing a question that the data cannot answer, before anything is fitted."""
