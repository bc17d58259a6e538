-- Every statement here runs unchanged on SQLite and on PostgreSQL.
-- `SELECT * FROM executions` gives the fields of `records.Execution`, in order, with the state before the last.

-- name: reserve_ids
UPDATE counters SET value = value + :count WHERE name = 'execution_id' RETURNING value;

-- name: last_unredacted_id
SELECT value FROM counters WHERE name = 'last_unredacted_id';

-- name: insert_execution
INSERT INTO executions (
    id, tenant, workflow_id, version, mode, status, created_at, started_at, finished_at, wake_at, last_node, error,
    retry_of, family, parent_id, parent_call, awaited_child, responder, effect_node, fencing_token, lease_until,
    claims_without_progress, state, node_run_bytes
) VALUES (
    :id, :tenant, :workflow_id, :version, :mode, :status, :created_at, :started_at, :finished_at, :wake_at,
    :last_node, :error, :retry_of, :family, :parent_id, :parent_call, :awaited_child, :responder, :effect_node,
    1, :lease_until, :claims_without_progress, :state, :node_run_bytes
) ON CONFLICT DO NOTHING RETURNING id;

-- name: update_execution
-- Only the holder of the current lease gets to write.
UPDATE executions SET
    status = :status, finished_at = :finished_at, wake_at = :wake_at, last_node = :last_node, error = :error,
    awaited_child = :awaited_child, responder = :responder, effect_node = :effect_node,
    claims_without_progress = :claims_without_progress, state = :state,
    node_run_bytes = node_run_bytes + :node_run_bytes
WHERE id = :id AND fencing_token = :fencing_token AND status = 'running' RETURNING id;

-- name: get_execution
SELECT * FROM executions WHERE id = :id;

-- name: state_that_holds
SELECT id, state FROM executions WHERE id = :id AND instr(state, :text) > 0;

-- name: lock_execution
-- Changes nothing, but orders this transaction against every other that decides on the execution's status.
UPDATE executions SET fencing_token = fencing_token WHERE id = :id AND finished_at IS NULL RETURNING *;

-- name: claim_execution
UPDATE executions SET
    status = 'running', started_at = COALESCE(started_at, :now), fencing_token = fencing_token + 1,
    lease_until = :lease_until, wake_at = NULL,
    claims_without_progress = claims_without_progress + CASE WHEN claims_without_progress < :suspect_at THEN 1 ELSE 0 END
WHERE id = :id AND status = 'new' RETURNING *;

-- name: count_claim!
UPDATE executions SET claims_without_progress = :claims_without_progress
WHERE id = :id AND fencing_token = :fencing_token AND status = 'running';

-- name: renew_lease
UPDATE executions SET lease_until = :lease_until
WHERE id = :id AND fencing_token = :fencing_token AND status = 'running' RETURNING id, fencing_token;

-- name: release_expired
UPDATE executions SET status = 'new' WHERE status = 'running' AND lease_until < :now RETURNING id, tenant;

-- name: wake_execution
UPDATE executions SET status = 'new', lease_until = :now WHERE id = :id AND status = 'waiting' RETURNING id, tenant;

-- name: wake_due
-- `status || ''` keeps planners off the index by status, which would read every waiting execution.
UPDATE executions SET status = 'new', lease_until = :now WHERE status || '' = 'waiting' AND id IN (
    SELECT id FROM executions WHERE wake_at <= :now AND status || '' = 'waiting' ORDER BY wake_at LIMIT :limit
) RETURNING id, tenant;

-- name: cancel_execution
UPDATE executions SET status = 'canceled', finished_at = :now, wake_at = NULL, error = :error
WHERE id = :id AND finished_at IS NULL RETURNING id;

-- name: first_try_of
SELECT first_try FROM retries WHERE execution_id = :id;

-- name: retries_of
-- With the number of node runs that each has completed.
SELECT number, execution_id, status,
    (SELECT COUNT(ports) FROM node_runs WHERE node_runs.execution_id = retries.execution_id AND position >= 0)
FROM retries LEFT JOIN executions ON id = execution_id WHERE first_try = :first_try ORDER BY number;

-- name: later_tries
-- The retries of the same work that were started after this execution, which may be a retry itself.
SELECT CAST(:id AS BIGINT), id, status FROM retries JOIN executions ON id = execution_id
WHERE first_try = COALESCE((SELECT first_try FROM retries WHERE execution_id = :id), :id)
    AND number > COALESCE((SELECT number FROM retries WHERE execution_id = :id), 0)
ORDER BY number;

-- name: number_retry
INSERT INTO retries (first_try, number, execution_id) VALUES (:first_try, :number, :id)
ON CONFLICT (first_try, number) DO NOTHING RETURNING number;

-- name: delete_spent_retries!
DELETE FROM retries WHERE NOT EXISTS (SELECT 1 FROM executions WHERE id IN (first_try, execution_id));

-- name: keep_result_for_parent!
INSERT INTO unsaved_children (parent_id, execution_id) VALUES (:parent_id, :id);

-- name: forget_results_of_children
DELETE FROM unsaved_children WHERE parent_id = :id RETURNING execution_id;

-- name: find_child
SELECT * FROM executions WHERE parent_id = :parent_id AND parent_call = :parent_call;

-- name: children_of_node_run
-- `id + 0` keeps planners off the primary key, which would read every execution.
SELECT * FROM executions WHERE parent_id = :id AND (parent_call LIKE :awaited OR parent_call LIKE :detached)
ORDER BY id + 0 LIMIT :limit;

-- name: unfinished_children
SELECT id FROM executions WHERE parent_id = :id AND finished_at IS NULL AND substr(parent_call, 1, 7) = 'awaited';

-- name: ready_executions
SELECT id, tenant FROM executions WHERE status = 'new' AND id > :after_id ORDER BY id LIMIT :limit;

-- name: ready_of_tenant
SELECT id, tenant FROM executions
WHERE status = 'new' AND id > :after_id AND id <= :last_id AND tenant || '' = :tenant ORDER BY id LIMIT :limit;

-- name: count_ready
SELECT tenant, COUNT(*) - COUNT(started_at), MAX(id) FROM executions WHERE status = 'new' GROUP BY tenant;

-- name: final_status
SELECT id, status FROM executions WHERE id = :id AND finished_at IS NOT NULL;

-- name: count_unfinished
SELECT tenant, status, COUNT(*), MIN(COALESCE(lease_until, created_at)) FROM executions
WHERE status IN ('new', 'running', 'waiting') GROUP BY tenant, status;

-- name: recent_of_workflow
-- `tenant || ''` keeps planners on the index by workflow.
SELECT tenant, workflow_id, id, status, created_at, finished_at - started_at FROM executions
WHERE workflow_id = :workflow_id AND tenant || '' = :tenant ORDER BY id DESC LIMIT :limit;

-- name: small_state
SELECT id, state FROM executions WHERE id = :id AND length(state) <= :most_bytes;

-- name: count_overdue
SELECT COUNT(*) FROM executions WHERE wake_at < :before;

-- name: insert_node_run!
-- A write whose commit got through unseen is made again.
INSERT INTO node_runs (execution_id, position, node, item_counts, summary, ports)
VALUES (:id, :position, :node, :item_counts, :summary, :ports) ON CONFLICT DO NOTHING;

-- name: count_piece
UPDATE executions SET node_run_bytes = node_run_bytes + :bytes
WHERE id = :id AND fencing_token = :fencing_token AND status = 'running' RETURNING id;

-- name: insert_piece
INSERT INTO node_runs (execution_id, position, node, item_counts, summary, ports) VALUES (
    :id, (SELECT COALESCE(MIN(position), 0) - 1 FROM node_runs WHERE execution_id = :id AND position < 0),
    '', :nothing, :nothing, :content
) RETURNING position;

-- name: drop_node_runs!
DELETE FROM node_runs WHERE execution_id = :id;

-- name: node_runs
SELECT position, node, item_counts, summary, ports FROM node_runs
WHERE execution_id = :id AND position >= :position ORDER BY position LIMIT :limit;

-- name: node_run_summaries
SELECT position, node, item_counts, summary FROM node_runs
WHERE execution_id = :id AND position >= :position ORDER BY position LIMIT :limit;

-- name: resume_calls
SELECT node, ports FROM resume_calls WHERE execution_id = :id;

-- name: put_resume_call!
INSERT INTO resume_calls (execution_id, node, ports) VALUES (:id, :node, :ports)
ON CONFLICT (execution_id, node) DO UPDATE SET ports = excluded.ports;

-- name: drop_resume_calls!
DELETE FROM resume_calls WHERE execution_id = :id;

-- name: put_version!
INSERT INTO workflow_versions (version, tenant, workflow_id, name, export, used_at)
VALUES (:version, :tenant, :workflow_id, :name, :export, :now)
ON CONFLICT (version) DO UPDATE SET used_at = excluded.used_at;

-- name: get_version
SELECT version, tenant, workflow_id, name, export FROM workflow_versions WHERE version = :version;

-- name: version_name
SELECT name FROM workflow_versions WHERE version = :version;

-- name: touch_live_versions!
UPDATE workflow_versions SET used_at = :now WHERE version IN (SELECT version FROM live_workflows);

-- name: clear_live_workflows!
DELETE FROM live_workflows;

-- name: put_live_workflow!
INSERT INTO live_workflows (tenant, workflow_id, version) VALUES (:tenant, :workflow_id, :version)
ON CONFLICT (tenant, workflow_id) DO UPDATE SET version = excluded.version;

-- name: live_version
SELECT version FROM live_workflows WHERE tenant = :tenant AND workflow_id = :workflow_id;

-- name: reserve_static_data!
-- Makes the row if it is missing, and orders this transaction against every other that wants its lock.
INSERT INTO static_data (tenant, workflow_id, data) VALUES (:tenant, :workflow_id, :data)
ON CONFLICT (tenant, workflow_id) DO UPDATE SET holder = static_data.holder;

-- name: static_data_holder
-- The lock lasts through a kill of its holder's process, and is void once the holder has ended or waits.
SELECT id, status FROM static_data JOIN executions ON id = holder
WHERE static_data.tenant = :tenant AND static_data.workflow_id = :workflow_id AND holder <> :id
    AND status || '' IN ('new', 'running');

-- name: get_static_data
SELECT data FROM static_data WHERE tenant = :tenant AND workflow_id = :workflow_id;

-- name: lock_static_data
UPDATE static_data SET holder = :id WHERE tenant = :tenant AND workflow_id = :workflow_id RETURNING data;

-- name: put_static_data!
UPDATE static_data SET data = COALESCE(:data, data), holder = :holder
WHERE tenant = :tenant AND workflow_id = :workflow_id AND holder = :id;

-- name: get_memory
SELECT content FROM node_memory WHERE tenant = :tenant AND workflow_id = :workflow_id AND name = :name;

-- name: start_memory
INSERT INTO node_memory (tenant, workflow_id, name, content) VALUES (:tenant, :workflow_id, :name, :new)
ON CONFLICT DO NOTHING RETURNING 1;

-- name: swap_memory
UPDATE node_memory SET content = :new
WHERE tenant = :tenant AND workflow_id = :workflow_id AND name = :name AND content = :old RETURNING 1;

-- name: open_page_session!
INSERT INTO page_sessions (id, tenant, expires_at) VALUES (:id, :tenant, :expires_at) ON CONFLICT DO NOTHING;

-- name: page_session
SELECT 1 FROM page_sessions WHERE id = :id AND expires_at > :now;

-- name: end_page_session!
DELETE FROM page_sessions WHERE id = :id;

-- name: drop_old_page_sessions!
DELETE FROM page_sessions WHERE expires_at <= :now OR (tenant = :tenant AND id NOT IN (
    SELECT id FROM page_sessions WHERE tenant = :tenant ORDER BY expires_at DESC LIMIT :kept
));

-- name: last_tick
SELECT tick FROM schedule_ticks WHERE schedule = :schedule;

-- name: take_tick
-- Changes a row for the first server that offers this tick, and for no other.
INSERT INTO schedule_ticks (schedule, tick) VALUES (:schedule, :tick)
ON CONFLICT (schedule) DO UPDATE SET tick = excluded.tick WHERE schedule_ticks.tick < excluded.tick RETURNING 1;

-- name: newest_id_beyond
SELECT id FROM executions WHERE finished_at IS NOT NULL ORDER BY id DESC LIMIT 1 OFFSET :count;

-- name: oldest_id_since
SELECT id FROM executions WHERE created_at >= :before ORDER BY id LIMIT 1;

-- name: prunable_executions
-- A parent that has not finished may still need its child's result.
SELECT id FROM executions AS old
WHERE id > :after_id AND id <= :last_id AND (finished_at < :before OR (id <= :up_to_id AND finished_at IS NOT NULL))
    AND NOT EXISTS (SELECT 1 FROM executions AS parent WHERE parent.id = old.parent_id AND parent.finished_at IS NULL)
ORDER BY id LIMIT :limit;

-- name: delete_execution!
DELETE FROM executions WHERE id = :id AND finished_at IS NOT NULL;

-- name: prunable_versions
SELECT version FROM workflow_versions AS old
WHERE used_at < :before AND version NOT IN (SELECT version FROM live_workflows)
    AND NOT EXISTS (SELECT 1 FROM triggers WHERE registered_version = old.version)
    AND NOT EXISTS (SELECT 1 FROM executions WHERE workflow_id = old.workflow_id AND version = old.version);

-- name: delete_version!
DELETE FROM workflow_versions WHERE version = :version AND used_at < :before;

-- name: living_family
SELECT id FROM executions WHERE id = :family UNION ALL SELECT family FROM executions WHERE family = :family LIMIT 1;

-- name: put_file_piece!
INSERT INTO files (file_id, position, tenant, family, stored_at, content)
VALUES (:file_id, :position, :tenant, :family, :stored_at, :content);

-- name: file_pieces
SELECT content FROM files WHERE file_id = :file_id AND tenant = :tenant ORDER BY position;

-- name: old_families
SELECT tenant, family FROM files GROUP BY family, tenant HAVING MAX(stored_at) < :before;

-- name: delete_files!
DELETE FROM files WHERE family = :family AND tenant = :tenant;

-- name: put_quota!
INSERT INTO quotas (tenant, most_bytes, most_backlog) VALUES (:tenant, :bytes, :backlog)
ON CONFLICT (tenant) DO UPDATE SET most_bytes = excluded.most_bytes, most_backlog = excluded.most_backlog;

-- name: usage_of_all
SELECT tenant, most_bytes, most_backlog,
    CAST(COALESCE(SUM(bytes), 0) AS BIGINT), CAST(COALESCE(SUM(backlog), 0) AS BIGINT)
FROM quotas LEFT JOIN tenant_usage USING (tenant) GROUP BY tenant, most_bytes, most_backlog;

-- name: usage_of_tenant
SELECT tenant, most_bytes, most_backlog,
    CAST(COALESCE(SUM(bytes), 0) AS BIGINT), CAST(COALESCE(SUM(backlog), 0) AS BIGINT)
FROM quotas LEFT JOIN tenant_usage USING (tenant) WHERE tenant = :tenant GROUP BY tenant, most_bytes, most_backlog;

-- name: all_stored_bytes
SELECT CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM tenant_usage;

-- name: running_bytes
SELECT CAST(COALESCE(SUM(node_run_bytes), 0) AS BIGINT) FROM executions
WHERE status = 'running' AND tenant || '' = :tenant;

-- name: usage_rows_of_connections
SELECT tenant, writer FROM tenant_usage WHERE writer <> 0;

-- name: take_usage_row
DELETE FROM tenant_usage WHERE tenant = :tenant AND writer = :writer RETURNING bytes, backlog;

-- name: add_usage!
INSERT INTO tenant_usage (tenant, writer, bytes, backlog) VALUES (:tenant, 0, :bytes, :backlog)
ON CONFLICT (tenant, writer) DO UPDATE
SET bytes = tenant_usage.bytes + excluded.bytes, backlog = tenant_usage.backlog + excluded.backlog;

-- name: count_file!
INSERT INTO family_files (tenant, family, bytes) VALUES (:tenant, :family, :bytes)
ON CONFLICT (tenant, family) DO UPDATE SET bytes = family_files.bytes + excluded.bytes;

-- name: forget_files!
DELETE FROM family_files WHERE tenant = :tenant AND family = :family;

-- name: family_with_files
SELECT tenant, family FROM family_files WHERE tenant = :tenant AND family = :family;

-- name: size_of_finished
SELECT id, tenant, COALESCE(family, id), 400 + length(state) + node_run_bytes + COALESCE(
    (SELECT bytes FROM family_files WHERE family_files.tenant = executions.tenant AND family_files.family = id), 0
), node_run_bytes FROM executions WHERE id = :id AND finished_at IS NOT NULL;

-- name: oversized_executions
-- The constant is that of the index `large_executions`.
SELECT id FROM executions AS old
WHERE tenant = :tenant AND node_run_bytes > 100000 AND node_run_bytes > :bytes AND finished_at IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM executions AS parent WHERE parent.id = old.parent_id AND parent.finished_at IS NULL)
ORDER BY node_run_bytes DESC;

-- name: oldest_prunable_of_tenant
SELECT id FROM executions AS old WHERE tenant = :tenant AND id > :after_id AND finished_at IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM executions AS parent WHERE parent.id = old.parent_id AND parent.finished_at IS NULL)
ORDER BY id LIMIT :limit;

-- name: key_fingerprint
SELECT fingerprint FROM credential_key;

-- name: put_key_fingerprint!
INSERT INTO credential_key (id, fingerprint) VALUES (1, :fingerprint) ON CONFLICT DO NOTHING;

-- name: credential_changes
SELECT value FROM counters WHERE name = 'credential_changes';

-- name: count_credential_change!
UPDATE counters SET value = value + 1 WHERE name = 'credential_changes';

-- name: credentials_of_tenant
SELECT id, type, name, encrypted FROM credentials WHERE tenant = :tenant ORDER BY name, id;

-- name: put_credential!
INSERT INTO credentials (tenant, id, type, name, encrypted) VALUES (:tenant, :id, :type, :name, :encrypted)
ON CONFLICT (tenant, id) DO UPDATE SET type = excluded.type, name = excluded.name, encrypted = excluded.encrypted;

-- name: delete_credential!
DELETE FROM credentials WHERE tenant = :tenant AND id = :id;

-- name: get_renewal
SELECT encrypted FROM credential_renewals WHERE tenant = :tenant AND revision = :revision;

-- name: lease_renewal
INSERT INTO credential_renewals (tenant, revision, version, holder, lease_until)
VALUES (:tenant, :revision, 0, :holder, :lease_until)
ON CONFLICT (tenant, revision) DO UPDATE SET holder = excluded.holder, lease_until = excluded.lease_until
WHERE credential_renewals.lease_until < :now OR credential_renewals.holder = excluded.holder
RETURNING version, encrypted;

-- name: extend_renewal_lease!
UPDATE credential_renewals SET lease_until = :lease_until
WHERE tenant = :tenant AND revision = :revision AND holder = :holder;

-- name: release_renewal!
UPDATE credential_renewals SET holder = '', lease_until = 0
WHERE tenant = :tenant AND revision = :revision AND holder = :holder;

-- name: put_renewal!
UPDATE credential_renewals SET encrypted = :encrypted, version = version + 1, holder = '', lease_until = 0
WHERE tenant = :tenant AND revision = :revision AND version = :version;

-- name: delete_renewal!
DELETE FROM credential_renewals WHERE tenant = :tenant AND revision = :revision;

-- name: delete_all_credentials!
DELETE FROM credentials;

-- name: delete_all_renewals!
DELETE FROM credential_renewals;

-- name: delete_key_fingerprint!
DELETE FROM credential_key;

-- name: put_state_of_finished!
UPDATE executions SET state = :state WHERE id = :id AND finished_at IS NOT NULL;

-- name: last_node_run_sizes
SELECT position, length(summary) + COALESCE(length(ports), 0) FROM node_runs
WHERE execution_id = :id ORDER BY position DESC LIMIT :limit;

-- name: drop_node_runs_from!
DELETE FROM node_runs WHERE execution_id = :id AND position >= :position;

-- name: forget_node_run_bytes!
UPDATE executions SET node_run_bytes = 0 WHERE id = :id;

-- name: stop_family!
INSERT INTO stopped_families (family, reason) VALUES (:family, :reason) ON CONFLICT DO NOTHING;

-- name: why_family_is_stopped
SELECT reason FROM stopped_families WHERE family = :family;

-- name: restart_family!
DELETE FROM stopped_families WHERE family = :family;

-- name: delete_spent_stops!
DELETE FROM stopped_families WHERE NOT EXISTS (SELECT 1 FROM executions WHERE id = stopped_families.family)
    AND NOT EXISTS (SELECT 1 FROM executions WHERE executions.family = stopped_families.family);

-- name: unfinished_of_family
SELECT id FROM executions WHERE family = :family AND finished_at IS NULL
UNION ALL SELECT id FROM executions WHERE id = :family AND finished_at IS NULL;

-- name: finished_of_family
SELECT id FROM executions WHERE family = :family AND finished_at IS NOT NULL LIMIT :limit;

-- name: probe!
UPDATE counters SET value = :now WHERE name = 'probed_at';
