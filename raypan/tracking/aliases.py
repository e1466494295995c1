"""An alias in the registry, and the versions that held it before."""

import re
from dataclasses import dataclass

from raypan.config.settings import is_reserved_alias
from raypan.tracking.client import exclusive
from raypan.utils.errors import UserError

_MOST_REMEMBERED = 100


@dataclass(frozen=True)
class Alias:
    """Each holder has a tag with the holders before it. It is set before the alias moves."""

    uri: str
    model: str
    name: str

    def __post_init__(self) -> None:
        if is_reserved_alias(self.name) or not re.fullmatch(r"[\w-]{1,200}", self.name, re.ASCII):
            raise UserError(f"--alias: MLflow does not take {self.name!r} as an alias")

    def __str__(self) -> str:
        return f"models:/{self.model}@{self.name}"

    def version(self, number: str) -> str:
        return f"models:/{self.model}/{number}"

    def holder(self) -> str | None:
        with exclusive(self.uri) as client:
            number = client.get_registered_model(self.model).aliases.get(self.name)
        return str(number) if number else None

    def earlier(self, holder: str) -> list[str]:
        """The oldest first."""
        with exclusive(self.uri) as client:
            return list(
                client.get_model_version(self.model, holder).tags.get(self._tag, "").split()
            )

    def move(self, holder: str | None, to: str, earlier: list[str], run: str) -> None:
        """MLflow has no conditional write. This is as near as a check can come to the move."""
        with exclusive(self.uri) as client:
            if str(client.get_registered_model(self.model).aliases.get(self.name)) != str(holder):
                raise UserError(f"{self} was moved while this command ran. Run it again")
            tags = {self._tag: " ".join(earlier[-_MOST_REMEMBERED:]), f"{self._tag}.run": run}
            for key, value in tags.items():
                client.set_model_version_tag(self.model, to, key, value)
            client.set_registered_model_alias(self.model, self.name, to)

    @property
    def _tag(self) -> str:
        return f"raypan.before.{self.name}"
