"""The step that appends a flow's items to a file."""

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from routines import Job, PermanentError

from .encoding import to_json


def _check_relative(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.name or not text.isprintable():
        raise ValueError("must name a file inside the data folder, such as 'news/items.jsonl'")
    return text


RelativePath = Annotated[str, Field(max_length=255), AfterValidator(_check_relative)]


@dataclass(frozen=True)
class Save:
    data_folder: Path

    def run(self, job: Job, items: list[Any], *, path: RelativePath) -> list[Any]:
        """Append the items to a JSON Lines file in the data folder."""
        target = (self.data_folder / path).resolve()
        if self.data_folder.resolve() not in target.parents:
            raise PermanentError(f"path: {path!r} leads outside the data folder")
        lines = b"".join(to_json(item) + b"\n" for item in items)
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                file.write(b"\n")  # a killed writer's half line must not swallow the next item
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
        return items
