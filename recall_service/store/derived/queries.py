"""Predicates that several readers of the derived tables need."""

IN_PROJECT = "(:project IS NULL OR project = :project OR substr(project, -length(:project) - 1) = '/' || :project)"
"""As with `--project` elsewhere, `shop` also finds `acme/shop`."""
WITH_SUBAGENTS = """session_id IN (
    WITH RECURSIVE family (id) AS (
        SELECT :id UNION SELECT session_id FROM sessions JOIN family ON parent_session_id = id WHERE subagent
    ) SELECT id FROM family
)"""
"""The session `:id`, its subagents, and theirs in turn."""
