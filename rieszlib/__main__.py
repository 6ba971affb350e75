"""``python -m rieszlib``, for where the command is not on the path."""

from rieszlib.command.main import main

if __name__ == "__main__":
    main()
