"""Where a document is saved. It replaces only the version of the file that it has seen."""

from pathlib import Path

from napari_coseg.errors import CosegError
from napari_coseg.files import bytes_digest, file_digest, write_atomically
from napari_coseg.io.ownership import check_not_input
from napari_coseg.io.projects import Project, encode_project


class ProjectFile:
    """One document's memory of the projects that it has opened and saved."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self._seen: set[str] = set()

    def opened(self, path: Path) -> None:
        """Note that the document comes from this file, or is to go there."""
        self.path = path
        if path.is_file():
            self._seen.add(file_digest(path))

    def save(self, project: Project, path: Path) -> None:
        """Write a project. If that fails, an earlier file stays as it was."""
        check_not_input(project.group, path)
        content = encode_project(project, path)
        if path.is_file() and file_digest(path) not in self._seen:
            raise CosegError(
                f"{path} holds other work, or has been saved elsewhere since you opened it. "
                "Choose another name."
            )
        write_atomically(path, content, durable=True)
        self.path = path
        self._seen.add(bytes_digest(content))
