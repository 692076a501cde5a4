"""What a model predicts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    log: bool = False

    @property
    def label(self) -> str:
        return f"log({self.name})" if self.log else self.name
