"""`python -m pointprior`."""

from pointprior.cli import main

main()
