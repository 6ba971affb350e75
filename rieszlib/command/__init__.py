"""The ``rieszlib`` command: from a file and some typed parameters to a report. make and papermill call it too."""
