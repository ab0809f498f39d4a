"""Expanding `part*.h5` where the shell does not."""

import re
from typing import TYPE_CHECKING

from h5studio.core.errors import NotFoundError
from h5studio.files import session
from h5studio.files.urls import is_url

if TYPE_CHECKING:
    import click


def expanded(word: str) -> list[str]:
    """In a shell's order. Only `*` and `?` are wild, since no name on Windows can hold them."""
    pattern = re.sub(r"^\\\\\?\\", "", word)  # the prefix of a long path
    if session.SHELL_EXPANDS or not re.search(r"[*?]", pattern) or is_url(word):
        return [word]
    import glob

    found = glob.glob(word.removesuffix(pattern) + pattern.replace("[", "[[]"))
    if not found:
        raise NotFoundError("no file matches this pattern", file=word, advice="Check the path")
    return sorted(found, key=str.casefold)


def with_files_expanded(command: "click.Command", args: list[str]) -> list[str]:
    """Options' values and paths inside a file are left alone, as `conv*` may mean layers."""
    import click  # not at the top, as a double-click does without it

    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    value_counts = {
        flag: each.nargs
        for each in command.params
        if isinstance(each, click.Option) and not each.is_flag
        for flag in each.opts
    }
    done: list[str] = []
    words, position, has_options = iter(args), 0, True
    for word in words:
        if has_options and word.startswith("-") and word != "-":
            has_options = word != "--"
            values = zip(range(value_counts.get(word, 0)), words, strict=False)
            done += [word, *(value for _, value in values)]
            continue
        many = next((each for each in arguments[: position + 1] if each.nargs == -1), None)
        argument = many or next(iter(arguments[position:]), None)
        found = expanded(word) if argument and isinstance(argument.type, click.Path) else [word]
        done += found
        position += len(found)
        for extra in arguments[position - len(found) + 1 : position]:
            if not many and not isinstance(extra.type, click.Path):
                problem = f"{len(found)} files match this pattern, and the command takes one"
                raise NotFoundError(problem, file=word, advice="Name one of them")
    return done
