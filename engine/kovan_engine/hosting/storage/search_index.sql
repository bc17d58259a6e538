-- name: unindexed
SELECT execution_id, rest FROM unindexed_executions ORDER BY execution_id LIMIT :limit;

-- name: tick_off!
DELETE FROM unindexed_executions WHERE execution_id = :id AND rest = :rest;

-- name: newest_execution_id
SELECT MAX(id) FROM executions;

-- name: add_search_group!
INSERT INTO search_groups (last_id, checksum, tenant, first_id, first_start, last_start, ids, hashes)
VALUES (:last_id, :checksum, :tenant, :first_id, :first_start, :last_start, :ids, :hashes) ON CONFLICT DO NOTHING;

-- name: ids_with_status
-- An empty tenant stands for all.
SELECT id FROM executions WHERE status = :status AND id < :before_id AND :tenant IN ('', tenant || '')
ORDER BY id DESC LIMIT :limit;

-- name: unindexed_ids
SELECT execution_id FROM unindexed_executions
WHERE execution_id < :before_id AND (:tenant = '' OR :tenant = (SELECT tenant FROM executions WHERE id = execution_id))
ORDER BY execution_id DESC LIMIT :limit;

-- name: search_groups
-- An empty hash is in every group. On PostgreSQL, a migration defines `instr`.
SELECT last_id, checksum, ids,
    instr(hashes, :hash_0), instr(hashes, :hash_1), instr(hashes, :hash_2), instr(hashes, :hash_3),
    instr(hashes, :hash_4), instr(hashes, :hash_5), instr(hashes, :hash_6), instr(hashes, :hash_7)
FROM search_groups
WHERE (last_id, checksum) < (:last_id, :checksum) AND last_id >= :least_id AND first_id < :before_id
    AND :tenant IN ('', tenant || '') AND last_start >= :after AND first_start <= :before
    AND instr(hashes, :hash_0) > 0 AND instr(hashes, :hash_1) > 0 AND instr(hashes, :hash_2) > 0
    AND instr(hashes, :hash_3) > 0 AND instr(hashes, :hash_4) > 0 AND instr(hashes, :hash_5) > 0
    AND instr(hashes, :hash_6) > 0 AND instr(hashes, :hash_7) > 0
ORDER BY last_id DESC, checksum DESC LIMIT :limit;

-- name: output_sizes
SELECT position, length(ports) FROM node_runs
WHERE execution_id = :id AND position >= 0 AND ports IS NOT NULL ORDER BY position LIMIT 10000;

-- name: outputs_between
SELECT execution_id, position, ports FROM node_runs
WHERE execution_id = :id AND position >= :first AND position <= :last AND ports IS NOT NULL;

-- name: spent_search_groups
SELECT last_id, checksum FROM search_groups AS own
WHERE last_id >= :first_id AND last_id <= :horizon AND first_id <= :last_id AND (
    SELECT id FROM executions WHERE tenant = own.tenant AND id >= own.first_id AND id <= own.last_id LIMIT 1
) IS NULL;

-- name: drop_search_group!
DELETE FROM search_groups WHERE last_id = :last_id AND checksum = :checksum;
