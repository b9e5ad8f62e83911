package operator

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

// TestScripts runs the operator's Pods against real PostgreSQL. Each part goes on from the last.
func TestScripts(t *testing.T) {
	t.Parallel()
	s := &story{kubelet: newKubelet(t), db: newDatabase("db")}
	s.password = `it's a \secret`
	s.replicate()
	s.migrate()
	s.interruptMigration()
	s.backUp()
	s.restore()
	s.refuseToRestore()
	s.failOver()
	s.refuseToStart()
}

type story struct {
	*kubelet
	db               *v1.Database
	primary, replica server
}

func newDatabase(name string) *v1.Database {
	return &v1.Database{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
}

// memberPod is what the StatefulSet controller would make.
func memberPod(db *v1.Database, ordinal int32) *corev1.Pod {
	settings := map[string]string{"cluster_name": "$(PGPASSWORD); $HOME", "fsync": "off", "shared_buffers": "1MB"}
	template := statefulSet(db, &corev1.Secret{}, settings).Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Labels[appsv1.PodIndexLabel] = memberName(db, ordinal), fmt.Sprint(ordinal)
	pod.Spec.Volumes = append(pod.Spec.Volumes, claimVolume(dataVolume, dataClaim(db, ordinal)))
	return pod
}

func jobPod(job *batchv1.Job) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: job.ObjectMeta, Spec: job.Spec.Template.Spec}
}

func backupPod(db *v1.Database, name string, replaces ...string) *corev1.Pod {
	return jobPod(backupJob(db, &v1.RunningBackup{Name: name, Replaces: replaces}))
}

// restorePod restores a backup of "db" into the Database called name.
func restorePod(name, backup, id string) *corev1.Pod {
	db := newDatabase(name)
	db.Spec.Restore = &v1.RestoreSource{Database: "db", Backup: backup}
	return jobPod(restoreJob(db, id))
}

// sql connects as a client does, with the Secret's password.
func (s *story) sql(to server, query string) string {
	s.t.Helper()
	out, err := s.exec(to.Pod, "psql", "--no-psqlrc", "--no-password", "--host", "127.0.0.1", "-At", "--command", query)
	harness.Must(s.t, err)
	return out
}

func (s *story) awaitRows(on server, want string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		if got := s.sql(on, "SELECT string_agg(word, ' ' ORDER BY id) FROM words"); got != want {
			return fmt.Errorf("%s has the rows %q, want %q", on.Name, got, want)
		}
		return nil
	})
}

func (s *story) insert(on server, word string) {
	s.t.Helper()
	s.sql(on, "INSERT INTO words (word) VALUES ('"+word+"')")
}

func (s *story) want(what, got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func (s *story) wantRefusal(pod *corev1.Pod, want string) {
	s.t.Helper()
	if err := s.run(pod); err == nil || !strings.Contains(err.Error(), want) {
		s.t.Fatalf("got %v, want a refusal that says %q", err, want)
	}
}

func (s *story) wantFiles(volume, want string) {
	s.t.Helper()
	entries, err := os.ReadDir(s.dir(volume))
	harness.Must(s.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	s.want("the files in "+volume, strings.Join(names, " "), want)
}

// leaveDebris makes a directory as an interrupted script would have left it.
func (s *story) leaveDebris(volume, name string) {
	s.dir(volume)
	harness.Must(s.t, os.WriteFile(filepath.Join(s.dir(filepath.Join(volume, name)), "debris"), nil, 0o600))
}

func (s *story) replicate() {
	s.leaveDebris("data-db-0", "postgresql.new")
	s.primary = s.startReady(memberPod(s.db, 0))
	s.want("a setting", s.sql(s.primary, "SHOW cluster_name"), "$(PGPASSWORD); $HOME")
	s.sql(s.primary, "CREATE TABLE words (id serial, word text)")
	s.replica = s.startReady(memberPod(s.db, 1))
	s.insert(s.primary, "one")
	s.awaitRows(s.replica, "one")
	s.want("the replica is in recovery", s.sql(s.replica, "SELECT pg_is_in_recovery()"), "t")
}

func migrationPod(db *v1.Database, migrations ...v1.Migration) *corev1.Pod {
	db = db.DeepCopy()
	db.Spec.Migrations = migrations
	return jobPod(migrationJob(db))
}

// note is a migration that leaves a row each time that it is applied.
func note(name string) v1.Migration {
	return v1.Migration{Name: name, SQL: "INSERT INTO notes (note) VALUES ('" + name + "');"}
}

func (s *story) wantNotes(on server, want string) {
	s.t.Helper()
	s.want("the notes", s.sql(on, "SELECT string_agg(note, ' ' ORDER BY id) FROM notes"), want)
}

func (s *story) migrate() {
	const text = "$(PGPASSWORD) $$ $HOME `id` $do$ :name :'name' \"é\" %s\n\\quit\nEND\n"
	first := v1.Migration{Name: "--" + text, SQL: "CREATE TABLE notes (id serial, note text); COMMENT ON TABLE notes IS $q$" + text + ".$q$ -- the end"}
	harness.Must(s.t, s.run(migrationPod(s.db, first)))
	s.want("the comment", s.sql(s.primary, "SELECT obj_description('notes'::regclass)"), text+".")
	s.want("the name", s.sql(s.primary, "SELECT name || '.' FROM database_operator.migrations"), first.Name+".")

	for sql, want := range map[string]string{
		"SELECT 1/0": "division by zero",
		"COMMIT":     "transaction commands",
		"\n\\quit":   `syntax error at or near "\"`,
	} {
		bad := note("b")
		bad.SQL += sql
		err := s.run(migrationPod(s.db, first, note("a"), bad, note("c")))
		harness.Fails(s.t, err, "exit status 3", want, "\nmigrate.sh: stopped at migration 3\n")
		s.wantNotes(s.primary, "a")
	}
	s.db.Spec.Migrations = []v1.Migration{first, note("a"), note("b")}
	for range 2 { // as if the first Pod had died after its last commit
		harness.Must(s.t, s.run(jobPod(migrationJob(s.db))))
	}

	edited, renamed := note("b"), note("b")
	edited.SQL, renamed.Name = edited.SQL+" ", "c"
	for _, rest := range [][]v1.Migration{{edited}, {renamed}, {note("c"), note("b")}, {}} {
		s.wantRefusal(migrationPod(s.db, append([]v1.Migration{first, note("a")}, rest...)...), `"b" has been applied as migration 3`)
	}
	s.wantNotes(s.primary, "a b")
}

// interruptMigration kills a Pod inside its transaction, while two others wait for their turn.
func (s *story) interruptMigration() {
	awaitSessions := func(waitingFor, want string) {
		s.t.Helper()
		testenv.Eventually(s.t, func() error {
			return harness.Equal("sessions that wait for "+waitingFor, s.sql(s.primary, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = '"+waitingFor+"'"), want)
		})
	}
	hanging := note("hanging")
	hanging.SQL += "SELECT pg_sleep(3600)"
	doomed := s.start(migrationPod(s.db, append(s.db.Spec.Migrations, hanging)...))
	awaitSessions("PgSleep", "1")

	s.db.Spec.Migrations = append(s.db.Spec.Migrations, note("c"))
	results := make(chan error, 2)
	for range 2 {
		go func() { results <- s.run(jobPod(migrationJob(s.db))) }()
	}
	awaitSessions("advisory", "2")
	doomed.kill()
	harness.Must(s.t, errors.Join(<-results, <-results))
	s.wantNotes(s.primary, "a b c")
}

func (s *story) backUp() {
	s.wantRefusal(restorePod("early", "", "id"), "no backup yet")
	s.leaveDebris("db-backups", ".partial")
	s.leaveDebris("db-backups", "expired")
	harness.Must(s.t, s.run(backupPod(s.db, "old")))
	s.insert(s.primary, "two")
	harness.Must(s.t, s.run(backupPod(s.db, "old", "old"))) // repeated, it keeps the first copy
	harness.Must(s.t, s.run(backupPod(s.db, "new", "expired", "long-gone")))
	s.wantFiles("db-backups", "new old")

	unreachable := s.db.DeepCopy()
	unreachable.Status.PrimaryMember = 4
	s.wantRefusal(backupPod(unreachable, "failed", "old"), "pg_basebackup: error")
	s.wantRefusal(backupPod(s.db, "escape", "../data-db-0"), "not the name of a backup")
	s.wantFiles("db-backups", "new old")
}

func (s *story) restore() {
	defer func(password string) { s.password = password }(s.password)
	s.password = "another Database has another password"
	for name, c := range map[string]struct{ backup, rows string }{"named": {"old", "one"}, "newest": {"", "one two"}} {
		s.leaveDebris("data-"+name+"-0", "postgresql.new")
		harness.Must(s.t, s.run(restorePod(name, c.backup, "id")))
		restored := s.startReady(memberPod(newDatabase(name), 0))
		s.insert(restored, "more")
		harness.Must(s.t, s.run(restorePod(name, c.backup, "id"))) // repeated, it changes nothing
		s.awaitRows(restored, c.rows+" more")
		restored.kill()
	}
}

func (s *story) refuseToRestore() {
	s.wantRefusal(restorePod("named", "old", "another id"), "holds other data")
	s.wantRefusal(restorePod("db", "old", "id"), "holds other data")
	s.wantRefusal(restorePod("refused", "missing", "id"), "there are: new/ old/")
	s.wantRefusal(restorePod("refused", "../data-db-0/postgresql", "id"), "not the name of a backup")

	harness.Must(s.t, os.WriteFile(filepath.Join(s.dir("db-backups"), "old", "PG_VERSION"), []byte("14\n"), 0o600))
	s.wantRefusal(restorePod("refused", "old", "id"), "is of PostgreSQL 14")
	harness.Must(s.t, os.Truncate(filepath.Join(s.dir("db-backups"), "new", "global", "pg_filenode.map"), 0))
	s.wantRefusal(restorePod("refused", "new", "id"), "pg_verifybackup: error")
	s.wantFiles("data-refused-0", "postgresql.new")
}

func (s *story) failOver() {
	s.insert(s.primary, "three")
	s.awaitRows(s.replica, "one two three")
	s.replica.kill()
	s.insert(s.primary, "diverged")
	s.db.Spec.Migrations = append(s.db.Spec.Migrations, note("lost"))
	harness.Must(s.t, s.run(jobPod(migrationJob(s.db))))
	s.primary.kill()
	s.replica = s.startReady(memberPod(s.db, 1))

	status := &s.db.Status
	status.Failover = &v1.Failover{Step: v1.Fencing, From: 0, To: 1}
	s.wantRefusal(memberPod(s.db, 0), "a failover is under way")

	// The old primary is back before the new one has restarted, and must not settle for a copy of that.
	status.Failover.Step, status.PrimaryMember, status.Term = v1.Promoting, 1, 1
	rejoining := s.start(memberPod(s.db, 0))
	testenv.Eventually(s.t, func() error {
		if !strings.Contains(rejoining.log(), "waiting for the primary of term 1") {
			return fmt.Errorf("%s does not wait", rejoining.Name)
		}
		return nil
	})
	rejoining.kill()
	_, err := os.Stat(filepath.Join(s.dir("data-db-0"), "postgresql", "PG_VERSION"))
	harness.Must(s.t, err)

	s.replica.kill()
	s.primary = s.startReady(memberPod(s.db, 1))
	s.insert(s.primary, "four")
	s.wantNotes(s.primary, "a b c")
	harness.Must(s.t, s.run(jobPod(migrationJob(s.db))))
	s.wantNotes(s.primary, "a b c lost")
	s.want("the timeline", s.sql(s.primary, "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"), "00000002")
	s.replica = s.startReady(memberPod(s.db, 0))
	s.insert(s.primary, "five")
	s.awaitRows(s.replica, "one two three four five")
	s.wantFiles("data-db-0", "postgresql")

	// A backup of a later term starts a new Database at term 0.
	harness.Must(s.t, s.run(backupPod(s.db, "later", "old", "new")))
	harness.Must(s.t, s.run(restorePod("later", "later", "id")))
	later := s.startReady(memberPod(newDatabase("later"), 0))
	s.awaitRows(later, "one two three four five")

	// It also holds the record of the migrations.
	harness.Must(s.t, s.run(migrationPod(newDatabase("later"), append(s.db.Spec.Migrations, note("new"))...)))
	s.wantNotes(later, "a b c lost new")
}

func (s *story) refuseToStart() {
	s.replica.kill()
	s.wantRefusal(memberPod(newDatabase("db"), 0), "set status.term to 1 and status.primaryMember to 1")

	harness.Must(s.t, os.RemoveAll(s.dir("data-db-0")))
	s.wantRefusal(memberPod(newDatabase("db"), 0), "the Database is not new") // since member 1 answers
	s.primary.kill()
	s.db.Status = v1.DatabaseStatus{Term: 1}
	s.wantRefusal(memberPod(s.db, 0), "the Database is not new") // since the term says so
	s.wantRefusal(memberPod(s.db, 1), "this volume is the primary's")
}

// QueryAfter runs the Jobs of the Database "db" against a new PostgreSQL, and then a query.
func QueryAfter(t *testing.T, jobs []*batchv1.Job, query string) string {
	s := &story{kubelet: newKubelet(t), db: newDatabase("db")}
	s.password = "secret"
	s.primary = s.startReady(memberPod(s.db, 0))
	for _, job := range jobs {
		harness.Must(t, s.run(jobPod(job)))
	}
	return s.sql(s.primary, query)
}
