"""`python -m dclassify` is the `dclassify` command."""

from dclassify.cli import main

if __name__ == "__main__":
    main(prog_name="dclassify")
