"""Models from outside the library, as learners."""
