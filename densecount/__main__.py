"""`python -m densecount`, which is how torchrun starts it."""

from densecount.cli import main

if __name__ == "__main__":
    main()
