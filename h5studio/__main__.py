"""The entry point of the program and of its child processes."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["--worker"]:
        from h5studio.workers.child import serve

        serve(*sys.argv[2:])
    else:
        from h5studio.cli.main import run

        sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
