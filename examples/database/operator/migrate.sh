# Applies the migrations that the server at the connection string PRIMARY lacks.
# The arguments are the name and the SQL of every migration, in order. It exits
# with 3 if the server refuses one.
#
# It can be interrupted and repeated: a migration and its row in the table
# database_operator.migrations are committed together or not at all.
set -eu

# A commit is on disk before it is reported, and a migration ends when its client has gone.
export PGOPTIONS='-c synchronous_commit=on -c client_connection_check_interval=1s -c client_min_messages=warning'

# apply NUMBER NAME SQL. psql only quotes the SQL, so it finds no command or variable
# in it. EXECUTE refuses a COMMIT. Terse errors leave out the rows that they are about.
apply() {
	psql --dbname "$PRIMARY" --no-psqlrc --no-password --quiet --output /dev/null \
		--set ON_ERROR_STOP=on --set VERBOSITY=terse --set "number=$1" --set "name=$2" --set "sql=$3" <<-'END'
		BEGIN ISOLATION LEVEL READ COMMITTED;
		SELECT pg_advisory_xact_lock(hashtext('database_operator.migrations')); -- a Job's Pods can overlap
		CREATE SCHEMA IF NOT EXISTS database_operator;
		CREATE TABLE IF NOT EXISTS database_operator.migrations (
			number int PRIMARY KEY, name text NOT NULL, sql text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now());
		SET LOCAL migration.number = :'number';
		SET LOCAL migration.name = :'name';
		SET LOCAL migration.sql = :'sql';
		DO $do$ DECLARE
			wanted database_operator.migrations :=
				(current_setting('migration.number')::int, current_setting('migration.name'), current_setting('migration.sql'), now());
			applied database_operator.migrations;
		BEGIN
			SELECT * INTO applied FROM database_operator.migrations WHERE number = wanted.number;
			IF FOUND AND (applied.name, applied.sql) <> (wanted.name, wanted.sql) THEN
				RAISE '"%" has been applied as migration %; put it back as it is in the table database_operator.migrations', applied.name, applied.number;
			ELSIF NOT FOUND AND wanted.name <> '' THEN
				INSERT INTO database_operator.migrations VALUES (wanted.*);
				EXECUTE wanted.sql;
			END IF;
		END $do$;
		COMMIT;
	END
}

number=1
trap '[ $? = 0 ] || echo "migrate.sh: stopped at migration $number" >&2' EXIT # the operator reads this line
while [ $# -gt 0 ]; do
	apply "$number" "$1" "$2"
	shift 2
	number=$((number + 1))
done
apply "$number" '' '' # fails if the database has more than the list
