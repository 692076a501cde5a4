"""How every result shows itself: as text, as a page, and in a notebook."""

from abc import ABC, abstractmethod
from html import escape
from pathlib import Path

from downslope.files import PathLike, written


class Shown(ABC):
    inputs: list[Path]  # Never to be written over.

    @abstractmethod
    def summary(self) -> str: ...

    @abstractmethod
    def html(self) -> str:
        """The report: one page that needs no network."""

    def report(self, path: PathLike) -> None:
        """Write the report as an HTML file."""
        with written(path, self.inputs) as draft:
            draft.write_text(self.html(), encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and scripts and the notebook's keep apart.
        page = escape(self.html(), quote=False).replace('"', "&quot;")
        style = "width: 100%; height: 80vh; min-height: 640px; border: 0"
        frame = f'title="downslope" sandbox="allow-scripts" style="{style}"'
        return f'<iframe {frame} srcdoc="{page}"></iframe>'
