"""Support for property tests whose subject may refuse its input."""

from contextlib import contextmanager

from hypothesis import reject, settings

# Where most inputs are refused, this many accepted ones take as many tries as other tests make.
mostly_refused = settings(max_examples=settings().max_examples // 5)


@contextmanager
def unless_refused(*errors):
    """An input that raises one of these does not count, and a test in which none counts fails."""
    try:
        yield
    except errors:
        reject()
