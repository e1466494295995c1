"""Which task some labelled files belong to."""

from raypan import catalog
from raypan.errors import UserError
from raypan.storage import Uri
from raypan.task import Task

# Style change goes by the names of its files; verification takes any table.
_PICKIEST_FIRST = ("style-change", "verification")


def task_of(labels: Uri) -> Task:
    for task in map(catalog.task, _PICKIEST_FIRST):
        if task.owns(labels.existing()):
            return task
    raise UserError(f"{labels}: holds no labels: expected truth.jsonl or truth-problem-N.json")
