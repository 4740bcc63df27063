"""A session's todo list as it last stood. Agents write it whole, as items or as Markdown, or change it by item."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recall_service.store.derived.arguments import argument, name_words, sections
from recall_service.store.derived.steps import Step

_LISTS = {"todo", "todos", "todowrite"}
_TEXT = ("content", "step", "title", "subject", "task", "text", "description")
_FIELDS = "|".join([*_TEXT, "id", "status", "activeForm", "priority", "merge", "explanation", "dependencies"])
_CHECKBOX = re.compile(r"^(?:\w+: |<\w+>)?\s*(?:[-*] )?\[([ xX~-])\] (.+)", re.MULTILINE)
_CLOSED = ("completed", "complete", "done", "cancelled", "canceled", "deleted", "abandoned", "x")


class Todo(NamedTuple):
    seq: int
    text: str
    status: str

    @property
    def is_open(self) -> bool:
        return self.status.lower().removeprefix("todo_status_") not in _CLOSED


def find_todos(steps: Sequence[Step]) -> list[Todo]:
    todos: dict[str, Todo] = {}
    for step in steps:
        if step.kind != "call" or step.failed or step.declined:
            continue
        words, text, seq = name_words(step.block.tool_name), step.block.text, step.block.seq
        if words == {"task", "create"}:
            number = re.search(r"#(\w+)", step.output)
            todos[number[1] if number else str(len(todos) + 1)] = Todo(seq, argument(text, "subject") or "", "pending")
        elif words == {"task", "update"}:
            if known := todos.get(key := argument(text, "taskId") or ""):
                todos[key] = Todo(
                    seq, argument(text, "subject") or known.text, argument(text, "status") or known.status
                )
        elif words == {"todo", "list"} and argument(text, "command") == "create":
            labels = re.findall(r"task_description: (.+)", text)
            todos = {str(number): Todo(seq, label, "pending") for number, label in enumerate(labels, 1)}
        elif words == {"todo", "list"} and (finished := argument(text, "completed_task_ids")):
            todos |= {key: todos[key]._replace(status="completed") for key in finished.split() if key in todos}
        elif _writes_a_list(words):
            items = dict(_items(text, seq))
            if argument(text, "merge") == "true":
                todos |= {
                    key: item._replace(text=item.text or todos.get(key, item).text) for key, item in items.items()
                }
            elif items or text.startswith(("todos:", "plan:")):
                todos = items
        elif "task_progress" in text and (items := dict(_items(text.partition("task_progress")[2][1:], seq))):
            todos = items
    return [todo for todo in todos.values() if todo.text]


def listed_todos(tool_name: str | None, text: str) -> list[Todo]:
    """The items of one call that writes a list."""
    return [todo for _, todo in _items(text, 0) if todo.text] if _writes_a_list(name_words(tool_name)) else []


def _writes_a_list(words: frozenset[str]) -> bool:
    return bool(words & _LISTS or words == {"update", "plan"}) and "read" not in words


def may_hold_todos(step: Step) -> bool:
    words = name_words(step.block.tool_name)
    return not words.isdisjoint({*_LISTS, "task", "plan"}) or "task_progress" in step.block.text


def _items(text: str, seq: int) -> Iterator[tuple[str, Todo]]:
    if boxes := _CHECKBOX.findall(text):
        for number, (mark, label) in enumerate(boxes):
            yield str(number), Todo(seq, label, {" ": "pending", "x": "completed"}.get(mark.lower(), "in_progress"))
        return
    # Nothing marks where an item ends, but for a field that comes again.
    items: list[dict[str, str]] = [{}]
    for name, value, _ in sections(text, _FIELDS):
        if name in items[-1]:
            items.append({})
        items[-1][name] = value.partition("\n")[0].strip()
    for number, item in enumerate(items):
        if "status" in item:
            label = next((item[name] for name in _TEXT if name in item), "")
            yield item.get("id", str(number)), Todo(seq, label, item["status"])
