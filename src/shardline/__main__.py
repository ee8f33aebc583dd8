from shardline.startup import collect_garbage_rarely


def main() -> None:
    collect_garbage_rarely()
    from shardline import cli

    cli.main()


if __name__ == "__main__":
    main()
