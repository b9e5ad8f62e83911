# Makes the data directory PGDATA from BACKUPS/BACKUP, or if BACKUP is empty from
# the newest backup there. RESTORE_ID tells this restore from any other.
#
# It can be interrupted and repeated: the data directory appears whole or not at all.
set -eu

refuse() {
	echo "restore.sh: $*" >&2
	exit 1
}

exec 8<"${PGDATA%/*}" 9<"$BACKUPS"
flock 8          # a Job's Pods can overlap
flock --shared 9 # a backup may be deleting older ones

if [ -d "$PGDATA" ]; then
	grep -qsxF -- "$RESTORE_ID" "$PGDATA/restore_id" && exit
	refuse "the volume holds other data; delete its claim, or to keep the data create the Database without spec.restore"
fi

cd "$BACKUPS"
if [ -z "$BACKUP" ]; then
	BACKUP=$(ls -t -- */backup_manifest 2>/dev/null | sed -n '1s|/.*||p')
	[ -n "$BACKUP" ] || refuse "there is no backup yet"
fi
case $BACKUP in *[!a-z0-9-]*) refuse "\"$BACKUP\" is not the name of a backup" ;; esac
[ -d "$BACKUP" ] || refuse "there is no backup $BACKUP; there are:" */

ours=$(postgres --version | sed 's/[^0-9]*\([0-9]*\).*/\1/')
theirs=$(cat -- "$BACKUP/PG_VERSION")
[ "$ours" = "$theirs" ] || refuse "backup $BACKUP is of PostgreSQL $theirs, not $ours; create the Database with that major version"

rm -rf "$PGDATA.new"
cp -R -- "$BACKUP" "$PGDATA.new"
pg_verifybackup --quiet "$PGDATA.new"
rm -f "$PGDATA.new/primary_term" # a new Database starts at term 0
echo "$RESTORE_ID" >"$PGDATA.new/restore_id"
sync --file-system "$PGDATA.new"
mv "$PGDATA.new" "$PGDATA"
sync "${PGDATA%/*}"
echo "restored $BACKUP"
