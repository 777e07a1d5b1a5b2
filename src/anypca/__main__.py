"""``python -m anypca``."""

from anypca._cli.main import main

if __name__ == "__main__":
    main()
