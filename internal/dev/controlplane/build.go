package controlplane

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/settle-k8s/settle/internal/dev/childproc"
)

// The module that builds upstream's programs. It needs replace directives,
// which "go install" refuses in settle's own go.mod, and a nested module cannot
// be embedded under its real file names.
var (
	//go:embed upstream/main.go.txt
	upstreamMain string
	//go:embed upstream/go.mod.txt
	upstreamMod string
	//go:embed upstream/go.sum.txt
	upstreamSum string
)

const (
	// KubernetesVersion is that of k8s.io/kubernetes in upstream/go.mod.txt.
	KubernetesVersion = "v1." + kubernetesMinor + ".2"
	kubernetesMinor   = "37"

	// Without a version stamp, "kubectl version" fails. There are no compiler
	// flags, so that the build shares Go's cache with the user's own.
	linkerFlags = "-s -w" +
		" -X k8s.io/component-base/version.gitVersion=" + KubernetesVersion +
		" -X k8s.io/component-base/version.gitMajor=1" +
		" -X k8s.io/component-base/version.gitMinor=" + kubernetesMinor

	progressInterval = 15 * time.Second
)

// Assets returns a directory in the user's cache that holds all three
// programs, and builds them if it has to. The directory appears by a rename,
// so an interrupted build never leaves half of one.
func Assets(ctx context.Context, progress io.Writer) (string, error) {
	dir, err := cacheDir()
	if err != nil {
		return "", err
	}
	if isBuilt(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := waitForLock(ctx, lock, progress); err != nil {
		return "", err
	}
	defer lock.Close()
	if isBuilt(dir) {
		return dir, nil
	}

	goCommand, err := exec.LookPath("go")
	if err != nil {
		return "", fmt.Errorf("%w; install Go, or set %s to a directory that holds the binary", err, assetsVariable)
	}
	fmt.Fprintf(progress, "Building etcd and Kubernetes %s from source into %s.\n"+
		"This happens once and takes several minutes. If interrupted, it resumes where it stopped.\n"+
		"For a first look that needs no build, run \"settle demo --simulated\".\n", KubernetesVersion, dir)
	b := build{goCommand: goCommand, work: dir + ".work", progress: progress, began: time.Now()}
	defer os.RemoveAll(b.work)
	if err := b.run(ctx, dir); err != nil {
		return "", err
	}
	b.report("done")
	return dir, nil
}

// cacheDir is named after everything that decides what the build makes.
func cacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("finding a cache directory: %w", err)
	}
	sum := sha256.Sum256([]byte(upstreamMain + upstreamMod + upstreamSum + linkerFlags))
	name := fmt.Sprintf("kubernetes-%s-%s-%s-%x", KubernetesVersion, runtime.GOOS, runtime.GOARCH, sum[:4])
	return filepath.Join(cache, "settle", name), nil
}

func isBuilt(dir string) bool {
	for _, program := range []string{etcd, apiServer, controllerManager} {
		if _, err := os.Stat(binaryIn(dir, program)); err != nil {
			return false
		}
	}
	return true
}

func waitForLock(ctx context.Context, lock *flock.Flock, progress io.Writer) error {
	if locked, err := lock.TryLock(); locked || err != nil {
		return err
	}
	fmt.Fprintf(progress, "Waiting for another process to finish building Kubernetes %s (it holds %s).\n", KubernetesVersion, lock.Path())
	_, err := lock.TryLockContext(ctx, pollInterval)
	return err
}

// A build is one attempt to compile the embedded module.
type build struct {
	goCommand string
	work      string // holds everything temporary, the go command's files included
	progress  io.Writer
	began     time.Time
}

func (b build) run(ctx context.Context, dest string) error {
	if err := b.writeSource(); err != nil {
		return err
	}

	var stale bytes.Buffer
	list := b.command("list", "-deps", "-f", "{{if .Stale}}{{.ImportPath}}{{end}}", ".")
	list.Stdout = &stale
	if err := b.follow(ctx, list, func(lines int) string {
		return fmt.Sprintf("fetching modules, %d so far", lines)
	}); err != nil {
		return err
	}
	total := len(strings.Fields(stale.String()))

	bin := filepath.Join(b.work, "bin")
	compile := b.command("build", "-v", "-ldflags="+linkerFlags, "-o", binaryIn(bin, apiServer), ".")
	if err := b.follow(ctx, compile, func(lines int) string {
		if lines >= total {
			return "linking"
		}
		return fmt.Sprintf("compiled %d of %d packages", lines, total)
	}); err != nil {
		return err
	}

	for _, program := range []string{etcd, controllerManager} {
		if os.Link(binaryIn(bin, apiServer), binaryIn(bin, program)) == nil {
			continue
		}
		if err := os.Symlink(apiServer+childproc.ExeSuffix, binaryIn(bin, program)); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(dest); err != nil { // a cache cleaner may have left part of it
		return err
	}
	return os.Rename(bin, dest)
}

func (b build) writeSource() error {
	if err := os.RemoveAll(b.work); err != nil { // left by a build that was killed
		return err
	}
	if err := os.MkdirAll(filepath.Join(b.work, "tmp"), 0o700); err != nil {
		return err
	}
	for name, text := range map[string]string{"main.go": upstreamMain, "go.mod": upstreamMod, "go.sum": upstreamSum} {
		if err := os.WriteFile(filepath.Join(b.work, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// command returns a go command that keeps the user's proxy and caches, but not
// the settings meant for the user's own code.
func (b build) command(args ...string) *exec.Cmd {
	cmd := exec.Command(b.goCommand, args...)
	cmd.Dir = b.work
	cmd.Env = append(cmd.Environ(),
		"GOFLAGS=-buildvcs=false", // an empty value would fall back to "go env -w"
		"GO111MODULE=on",
		"GOWORK=off",
		"GOOS="+runtime.GOOS,
		"GOARCH="+runtime.GOARCH,
		"GOTMPDIR="+filepath.Join(b.work, "tmp"),
	)
	return cmd
}

// follow runs cmd, and reports its progress from the number of lines it has logged.
func (b build) follow(ctx context.Context, cmd *exec.Cmd, describe func(lines int) string) error {
	p, err := startProcess("go "+cmd.Args[1], cmd, filepath.Join(b.work, "log"))
	if err != nil {
		return err
	}
	defer p.kill()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if log, err := os.ReadFile(p.log); err == nil {
				b.report(describe(bytes.Count(log, []byte("\n"))))
			}
		case <-p.exited:
			if p.exitErr != nil {
				return p.exitError()
			}
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (b build) report(status string) {
	fmt.Fprintf(b.progress, "%8v  %s\n", time.Since(b.began).Round(time.Second), status)
}
