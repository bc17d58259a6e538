-- name: take_trigger_lease
INSERT INTO leases (name, holder, lease_until) VALUES ('triggers', :holder, :lease_until)
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, lease_until = excluded.lease_until
WHERE leases.lease_until < :now OR leases.holder = excluded.holder RETURNING 1;

-- name: release_trigger_lease!
DELETE FROM leases WHERE name = 'triggers' AND holder = :holder;

-- name: holds_trigger_lease
SELECT 1 FROM leases WHERE name = 'triggers' AND holder = :holder;

-- name: trigger_states
SELECT tenant, workflow_id, node, registration, due_at, problem, failing_since FROM triggers;

-- name: trigger_registration
SELECT registration FROM triggers WHERE tenant = :tenant AND workflow_id = :workflow_id AND node = :node;

-- name: trigger_data
SELECT static_data FROM triggers WHERE tenant = :tenant AND workflow_id = :workflow_id AND node = :node;

-- name: reserve_trigger
-- Makes the row if it is missing, and orders this transaction against every other that changes it.
INSERT INTO triggers (tenant, workflow_id, node, static_data) VALUES (:tenant, :workflow_id, :node, :nothing)
ON CONFLICT (tenant, workflow_id, node) DO UPDATE SET due_at = triggers.due_at RETURNING static_data;

-- name: put_trigger_data!
UPDATE triggers SET static_data = :data WHERE tenant = :tenant AND workflow_id = :workflow_id AND node = :node;

-- name: put_trigger_registration!
UPDATE triggers SET registered_version = :version, registration = :registration
WHERE tenant = :tenant AND workflow_id = :workflow_id AND node = :node;

-- name: delete_trigger!
DELETE FROM triggers WHERE tenant = :tenant AND workflow_id = :workflow_id AND node = :node;

-- name: put_trigger_due!
UPDATE triggers SET due_at = :due_at WHERE tenant = :tenant AND workflow_id = :workflow_id AND node = :node;

-- name: put_trigger_problem
UPDATE triggers SET problem = :problem, failing_since = COALESCE(failing_since, :now)
WHERE tenant = :tenant AND workflow_id = :workflow_id AND node = :node RETURNING failing_since;

-- name: clear_trigger_problem!
UPDATE triggers SET problem = NULL, failing_since = NULL
WHERE tenant = :tenant AND workflow_id = :workflow_id AND node = :node AND problem IS NOT NULL;

-- name: execution_status
SELECT id, status, error FROM executions WHERE id = :id AND tenant = :tenant AND workflow_id = :workflow_id;
