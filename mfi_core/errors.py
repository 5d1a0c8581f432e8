"""The errors that users can act on. Each message names the cause and the cure."""


class MfiError(ValueError):
    """Wrong settings or input. The command line prints the message and exits with status 2."""


class TooManyItemsets(MfiError):
    """A search, or SuffixMiner's lattice, went past `max_itemsets`."""


class DamagedState(MfiError):
    """A stored file is missing, or is not what was written."""
