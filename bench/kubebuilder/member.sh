# Starts one member: the primary if MEMBER is 0, and otherwise a replica of the
# server at the connection string PRIMARY. Arguments are passed to postgres.
set -eu

# The data directory appears whole or not at all, so this can be interrupted.
if [ ! -d "$PGDATA" ]; then
	rm -rf "$PGDATA.new"
	if [ "$MEMBER" = 0 ]; then
		initdb --pgdata "$PGDATA.new" --username "$PGUSER" --encoding UTF8 --auth trust
		printf '%s\n' 'local all all trust' 'host all,replication all all scram-sha-256' >"$PGDATA.new/pg_hba.conf"
	else
		until pg_basebackup --pgdata "$PGDATA.new" --dbname "$PRIMARY" --checkpoint fast --no-password; do sleep 2; done
		touch "$PGDATA.new/standby.signal"
	fi
	mv "$PGDATA.new" "$PGDATA"
fi
chmod 700 "$PGDATA" # fsGroup opens it wider than PostgreSQL allows

# The Secret decides the password, even on a volume that is older than it.
if [ "$MEMBER" = 0 ]; then
	echo "ALTER ROLE $PGUSER PASSWORD '$PGPASSWORD'" |
		postgres --single "$@" -c exit_on_error=on -c log_statement=none -c log_min_error_statement=panic postgres >/dev/null
fi

exec postgres -c listen_addresses='*' -c primary_conninfo="$PRIMARY" -c wal_keep_size=256MB "$@"
