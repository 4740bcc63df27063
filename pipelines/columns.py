"""The column schemas that the UI shows, taken from the store's own so that they cannot drift."""

import dagster as dg

from recall_service.store.schema import CHUNK_SCHEMA, vector_schema

SCHEMAS = {"chunks": CHUNK_SCHEMA, "vectors": vector_schema(1)}
MEANINGS = {
    "block_id": "A hash of the agent, the turn and the place in it. The same on every host.",
    "seq": "The turn's position in its session.",
    "place": "The block's position in its turn.",
    "ts_ms": "When the turn was written, in UTC milliseconds.",
    "block_type": "text, thinking, tool_use or tool_result for part of a turn; otherwise title, alias or dropped.",
    "text": "The passage, verbatim but for redactions.",
    "revision": "Rises when the source edits the turn.",
    "scrubbed": "How often `funes scrub` has rewritten the block.",
    "cwd": "The session's folder. It never leaves this host.",
    "origin": "local, imported or pulled. Only local blocks are published.",
    "digest": "A hash of the whole block's text.",
    "start": "Where the passage begins in its block.",
    "text_hash": "Equal passages are embedded once.",
    "terms": "Search words that the text's analyzer cannot make.",
    "window": "Which part of a long chunk this vector stands for.",
    "vector": "Unit length, and as wide as the model makes it.",
}


def with_columns(spec: dg.AssetSpec) -> dg.AssetSpec:
    if (schema := SCHEMAS.get(spec.key.to_user_string())) is None:
        return spec
    columns = [
        dg.TableColumn(field.name, "float16[]" if field.name == "vector" else str(field.type), MEANINGS.get(field.name))
        for field in schema
    ]
    return spec.merge_attributes(metadata={"dagster/column_schema": dg.TableSchema(columns)})
