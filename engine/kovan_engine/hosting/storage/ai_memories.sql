-- name: live_ai_memory
SELECT generation, next_position, expires_at FROM ai_memories
WHERE tenant = :tenant AND name = :name AND expires_at > :now;

-- name: prolong_ai_memory!
UPDATE ai_memories SET expires_at = :expires_at WHERE generation = :generation AND name IS NOT NULL;

-- name: lock_ai_memory
-- The update changes nothing. It takes the row's lock, and makes the row the result.
INSERT INTO ai_memories (generation, tenant, name, expires_at, next_position, entries, bytes)
VALUES (:generation, :tenant, :name, :expires_at, 0, 0, 0)
ON CONFLICT (tenant, name) DO UPDATE SET entries = ai_memories.entries
RETURNING generation, expires_at, next_position, entries, bytes;

-- name: count_ai_memory!
UPDATE ai_memories SET expires_at = :expires_at, next_position = :end, entries = :entries, bytes = :bytes
WHERE generation = :generation;

-- name: count_ai_memories_of_tenant
INSERT INTO ai_memory_totals (tenant, bytes) VALUES (:tenant, :bytes)
ON CONFLICT (tenant) DO UPDATE SET bytes = ai_memory_totals.bytes + excluded.bytes RETURNING bytes;

-- name: unname_ai_memory
UPDATE ai_memories SET name = NULL, expires_at = 0
WHERE tenant = :tenant AND name = :name AND expires_at <= :expired_by RETURNING generation, bytes;

-- name: expired_ai_memories
SELECT generation, tenant, name FROM ai_memories WHERE expires_at <= :now ORDER BY expires_at LIMIT :limit;

-- name: delete_emptied_ai_memory!
DELETE FROM ai_memories WHERE generation = :generation;

-- name: latest_ai_entries
SELECT position, content, vector FROM ai_memory_entries WHERE generation = :generation
ORDER BY position DESC LIMIT :limit;

-- name: oldest_ai_entries
SELECT position, size FROM ai_memory_entries WHERE generation = :generation ORDER BY position LIMIT :limit;

-- name: ai_entries_in_span
SELECT position, content, vector FROM ai_memory_entries
WHERE generation = :generation AND position >= :start AND position < :end ORDER BY position;

-- name: put_ai_entry!
INSERT INTO ai_memory_entries (generation, position, size, content, vector)
VALUES (:generation, :position, :size, :content, :vector);

-- name: delete_ai_entries
DELETE FROM ai_memory_entries WHERE generation = :generation AND position >= :start AND position < :end RETURNING size;
