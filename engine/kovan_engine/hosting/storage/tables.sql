-- name: tables_of_tenant
SELECT table_key, table_id, name, columns, created_at, updated_at, row_count, bytes FROM data_tables
WHERE tenant = :tenant ORDER BY updated_at DESC, table_key;

-- name: table_by_id
SELECT table_key, table_id, name, columns, created_at, updated_at, row_count, bytes FROM data_tables
WHERE tenant = :tenant AND table_id = :text;

-- name: table_by_name
SELECT table_key, table_id, name, columns, created_at, updated_at, row_count, bytes FROM data_tables
WHERE tenant = :tenant AND name = :text;

-- name: size_of_tables
SELECT COUNT(*), CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM data_tables WHERE tenant = :tenant;

-- name: create_table
INSERT INTO data_tables (table_key, tenant, table_id, name, columns, created_at, updated_at, revision, row_count, bytes)
VALUES (:key, :tenant, :id, :name, :columns, :now, :now, 0, 0, :bytes) ON CONFLICT DO NOTHING
RETURNING table_key, table_id, name, columns, created_at, updated_at, row_count, bytes;

-- name: rename_table
UPDATE data_tables SET name = :name WHERE table_key = :key
    AND NOT EXISTS (SELECT 1 FROM data_tables AS other WHERE other.tenant = data_tables.tenant AND other.name = :name)
RETURNING 1;

-- name: delete_table!
DELETE FROM data_tables WHERE table_key = :key;

-- name: delete_rows_of_table!
DELETE FROM data_rows WHERE table_key = :key;

-- name: delete_hashes_of_table!
DELETE FROM data_cell_hashes WHERE table_key = :key;

-- name: table_revision
SELECT revision FROM data_tables WHERE table_key = :key;

-- name: lock_table
UPDATE data_tables SET revision = revision + 1, updated_at = :now WHERE table_key = :key RETURNING tenant, revision;

-- name: count_rows!
UPDATE data_tables SET row_count = row_count + :rows, bytes = bytes + :bytes WHERE table_key = :key;

-- name: last_row_id
SELECT row_id FROM data_rows WHERE table_key = :key ORDER BY row_id DESC LIMIT 1;

-- name: get_row
SELECT row_id, cells FROM data_rows WHERE table_key = :key AND row_id = :id;

-- name: rows_after
SELECT row_id, cells FROM data_rows WHERE table_key = :key AND row_id > :after_id ORDER BY row_id LIMIT :limit;

-- name: rows_changed_since
SELECT row_id, cells FROM data_rows WHERE table_key = :key AND revision > :revision;

-- name: blocks_of_table
-- Those that have rows. It skips from each to the next.
WITH RECURSIVE blocks (block) AS (
    SELECT CAST(:after_id AS BIGINT) / :block_rows
    UNION ALL SELECT (
        SELECT row_id / :block_rows FROM data_rows WHERE table_key = :key AND row_id >= (block + 1) * :block_rows
        ORDER BY row_id LIMIT 1
    ) FROM blocks WHERE block IS NOT NULL
) SELECT block FROM blocks WHERE block IS NOT NULL ORDER BY block;

-- name: ids_with_hash
SELECT row_id FROM data_cell_hashes WHERE table_key = :key AND hash = :hash AND row_id > :after_id
ORDER BY row_id LIMIT :limit;

-- name: put_row!
INSERT INTO data_rows (table_key, row_id, revision, cells) VALUES (:key, :id, :revision, :cells)
ON CONFLICT (table_key, row_id) DO UPDATE SET revision = excluded.revision, cells = excluded.cells;

-- name: delete_row!
DELETE FROM data_rows WHERE table_key = :key AND row_id = :id;

-- name: put_hash!
INSERT INTO data_cell_hashes (table_key, hash, row_id) VALUES (:key, :hash, :id);

-- name: delete_hash!
DELETE FROM data_cell_hashes WHERE table_key = :key AND hash = :hash AND row_id = :id;
