"""How git fails. The text is printed as it stands."""


class GitError(Exception):
    def __init__(self, text: str, status: int) -> None:
        super().__init__(text)
        self.status = status


def fatal(message: str) -> GitError:
    return GitError(f"fatal: {message}", 128)


def error(message: str, status: int = 1) -> GitError:
    return GitError(f"error: {message}", status)
