# Starts member number MEMBER. Arguments are passed to postgres.
#
#   PRIMARY_MEMBER   the number of the primary, or "none" while the old one is fenced
#   PRIMARY_TERM     how often the primary has changed
#   PRIMARY          a connection string for the primary
#   ANY_MEMBER       a connection string for whichever member is ready
#
# It can be interrupted anywhere: a data directory appears whole or not at all.
set -eu
trap 'exit 1' INT TERM # process 1 would ignore them

refuse() {
	echo "member.sh: $*" >&2
	exit 1
}

# A primary writes its term and number in its data directory, so each copy has them too.
read_term() {
	term=0 term_primary=0
	[ ! -f "$1/primary_term" ] || read -r term term_primary <"$1/primary_term"
}

write_term() {
	echo "$PRIMARY_TERM $MEMBER" >"$PGDATA/primary_term.new"
	sync "$PGDATA/primary_term.new"
	mv "$PGDATA/primary_term.new" "$PGDATA/primary_term"
	sync "$PGDATA"
}

initialize() {
	if [ "$PRIMARY_TERM" != 0 ] || pg_isready --quiet --dbname "$ANY_MEMBER"; then
		refuse "the primary's volume is empty, but the Database is not new; wait for a failover, or restore a backup into a new Database"
	fi
	initdb --pgdata "$PGDATA.new" --username "$PGUSER" --encoding UTF8 --auth trust
	printf '%s\n' 'local all all trust' 'host all,replication all all scram-sha-256' >"$PGDATA.new/pg_hba.conf"
	mv "$PGDATA.new" "$PGDATA"
}

# Until the new primary has promoted itself, a copy of it is of the old term.
copy_primary() {
	until pg_basebackup --pgdata "$PGDATA.new" --dbname "$PRIMARY" --checkpoint fast --no-password &&
		read_term "$PGDATA.new" && [ "$term" = "$PRIMARY_TERM" ]; do
		echo "member.sh: waiting for the primary of term $PRIMARY_TERM" >&2
		rm -rf "$PGDATA.new"
		sleep 2
	done
	touch "$PGDATA.new/standby.signal"
	sync "$PGDATA.new"
	[ ! -d "$PGDATA" ] || mv "$PGDATA" "$PGDATA.old"
	mv "$PGDATA.new" "$PGDATA"
	rm -rf "$PGDATA.old"
}

[ -d "$PGDATA" ] || [ ! -d "$PGDATA.old" ] || mv "$PGDATA.old" "$PGDATA"
rm -rf "$PGDATA.new" "$PGDATA.old"
[ ! -d "$PGDATA" ] || chmod 700 "$PGDATA" # fsGroup opens it wider than PostgreSQL allows

read_term "$PGDATA"
if [ "$term" -gt "$PRIMARY_TERM" ]; then
	refuse "this volume is of term $term, and the Database only of term $PRIMARY_TERM; to take it up, set status.term to $term and status.primaryMember to $term_primary, and delete the Pods"
elif [ "$PRIMARY_MEMBER" = none ]; then
	refuse "a failover is under way; the operator restarts this member when there is a primary"
elif [ "$PRIMARY_MEMBER" = "$MEMBER" ]; then
	[ -d "$PGDATA" ] || initialize
	# To promote a replica, recover from an empty archive: it replays the WAL that it has, and starts a timeline.
	[ ! -f "$PGDATA/standby.signal" ] || mv "$PGDATA/standby.signal" "$PGDATA/recovery.signal"
	# The Secret decides the password, even on a volume that is older than it.
	printf "ALTER ROLE %s PASSWORD '%s'\n" "$PGUSER" "$(printf %s "$PGPASSWORD" | sed "s/'/''/g")" |
		postgres --single "$@" -c restore_command=false -c hot_standby=off \
			-c exit_on_error=on -c log_statement=none -c log_min_error_statement=panic postgres >/dev/null
	write_term
elif [ ! -d "$PGDATA" ] || [ "$term" -lt "$PRIMARY_TERM" ]; then
	copy_primary # what it holds may have diverged
elif [ ! -f "$PGDATA/standby.signal" ]; then
	refuse "this volume is the primary's of term $term; set status.primaryMember to $MEMBER, or delete its claim"
fi

exec postgres -c listen_addresses='*' -c primary_conninfo="$PRIMARY" -c wal_keep_size=256MB "$@"
