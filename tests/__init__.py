"""The checker that jaxtyping puts on the array functions. As for mypy, a whole number counts as a float."""

from beartype import BeartypeConf, beartype

checked = beartype(conf=BeartypeConf(is_pep484_tower=True))
