"""The bounds that every listing shares."""

from routines.errors import InvalidInput
from routines.schedule.values import whole_number

LARGEST_PAGE = 10_000


def check_page(limit: int, offset: int) -> None:
    whole_number("limit", limit, 1, LARGEST_PAGE)
    whole_number("offset", offset, 0, 10**8)
    if isinstance(limit + offset, float):
        raise InvalidInput("limit: it and offset must be integers")
