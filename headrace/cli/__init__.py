"""The `headrace` command."""


def main() -> None:
    from headrace.cli.app import run

    run()
