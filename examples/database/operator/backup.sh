# Copies the server at the connection string PRIMARY to the directory BACKUPS/BACKUP,
# and then deletes the backups that the arguments name.
#
# It can be interrupted and repeated: a backup appears and goes whole or not at all.
set -eu

for name in "$BACKUP" "$@"; do
	case $name in '' | *[!a-z0-9-]*)
		echo "backup.sh: \"$name\" is not the name of a backup" >&2
		exit 1
		;;
	esac
done

cd "$BACKUPS"
exec 9<.
flock 9 # a Job's Pods can overlap, and a restore may be reading
rm -rf .partial

if [ ! -d "$BACKUP" ]; then
	pg_basebackup --pgdata .partial --dbname "$PRIMARY" --checkpoint fast --no-password
	pg_verifybackup --quiet .partial
	mv .partial "$BACKUP"
	sync .
fi

for name in "$@"; do
	[ "$name" = "$BACKUP" ] || [ ! -d "$name" ] || mv -- "$name" .partial
	rm -rf .partial
done
