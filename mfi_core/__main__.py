"""`python -m mfi_core` is `mfi`."""

from mfi_core.cli import main

main()
