package settletest_test

import (
	"flag"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// inChild is set for the process in which the tutorial's test runs, and fails.
const inChild = "SETTLETEST_TUTORIAL"

func TestMain(m *testing.M) {
	flag.Parse()
	if skip := flag.Lookup("test.skip").Value; os.Getenv(inChild) == "" {
		if err := skip.Set(strings.TrimSuffix("^TestBuckets$|"+skip.String(), "|")); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

// goTest runs tests of this package in another process.
func goTest(t *testing.T, args ...string) (output string, passed bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), inChild+"=1")
	out, err := cmd.CombinedOutput()
	t.Logf("%s:\n%s", args, out)
	return string(out), err == nil
}

func TestAFailureNamesTheFlagThatReplaysIt(t *testing.T) {
	const problem = `With a crash after "create bucket"`
	output, passed := goTest(t, "-test.run=^TestBuckets$")
	command := regexp.MustCompile(`go test -run '(.*)' -settletest.replay='(.*)'`).FindStringSubmatch(output)
	if passed || command == nil || !strings.Contains(output, problem) || strings.Contains(output, "level=") {
		t.Fatal("want a failure after a crash, with no log, and the command that replays it")
	}
	if output, passed := goTest(t, "-test.run="+command[1], "-settletest.replay="+command[2]); passed || !strings.Contains(output, problem) {
		t.Error("the replay does not fail in the same way")
	}

	other := strings.Replace(command[2], "crash", "fail", 1)
	output, passed = goTest(t, "-test.v", "-test.run="+command[1], "-settletest.replay="+other)
	if !passed || !strings.Contains(output, "3 runs passed") || !strings.Contains(output, "that call fails") || !strings.Contains(output, "level=") {
		t.Error("a replay that passes should make that one run beside the clean ones, and tell its story with the controller's log")
	}
	for _, bad := range []string{"1/crash/no such call", "nonsense"} {
		if output, passed := goTest(t, "-test.run="+command[1], "-settletest.replay="+bad); passed || !strings.Contains(output, `"`+bad+`"`) {
			t.Errorf("replaying %q should fail, and say so", bad)
		}
	}
}

func TestTheRoleFlagPrintsARole(t *testing.T) {
	output, passed := goTest(t, "-test.run=^TestWritesAreCounted$", "-settletest.role")
	const want = `
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - example.com
  resources:
  - apps
  verbs:
`
	if !passed || !strings.Contains(output, "kind: ClusterRole") || !strings.Contains(output, want) {
		t.Errorf("want a ClusterRole with%s", want)
	}
}
