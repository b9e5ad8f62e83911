//go:build unix

package controlplane

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
)

func writeScript(t *testing.T, path, body string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
}

// fakeGo gives the test an empty cache, and a go command whose "build" runs a
// script. The script finds a scratch directory in $SCRATCH, and its output file in $5.
func fakeGo(t *testing.T, script string) (scratch string) {
	t.Helper()
	scratch = t.TempDir()
	writeScript(t, filepath.Join(scratch, "go"), "[ $1 = build ] || exit 0\n"+script)
	t.Setenv("SCRATCH", scratch)
	t.Setenv("PATH", scratch+":"+os.Getenv("PATH"))
	t.Setenv("HOME", scratch)
	t.Setenv("XDG_CACHE_HOME", scratch)
	t.Setenv(assetsVariable, "")
	return scratch
}

const makeOutput = `mkdir -p "$(dirname "$5")"; echo built > "$5"`

func TestVersionStampMatchesTheEmbeddedModule(t *testing.T) {
	if !strings.Contains(upstreamMod, "k8s.io/kubernetes "+KubernetesVersion) {
		t.Errorf("upstream/go.mod.txt does not require Kubernetes %s", KubernetesVersion)
	}
}

func TestBuildsOnceWithoutTheUsersFlags(t *testing.T) {
	scratch := fakeGo(t, `echo "$GOFLAGS $GOWORK" >> "$SCRATCH/builds"; `+makeOutput)
	t.Setenv("GOFLAGS", "-race -mod=vendor")
	t.Setenv("GOWORK", "/some/go.work")
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			_, err := findBinaries(t.Context(), io.Discard, etcd, apiServer, controllerManager)
			return err
		})
	}
	must(t, group.Wait())
	builds, err := os.ReadFile(filepath.Join(scratch, "builds"))
	must(t, err)
	if want := "-buildvcs=false off\n"; string(builds) != want {
		t.Errorf("got builds %q, want %q", builds, want)
	}
}

func TestFailedBuildShowsWhy(t *testing.T) {
	fakeGo(t, makeOutput+"; echo no space left on device >&2; exit 1")
	for range 2 { // what the first attempt wrote must not pass for a build
		_, err := findBinaries(t.Context(), io.Discard, etcd)
		wantError(t, err, "go build stopped", "no space left on device")
	}
}

func TestInterruptedBuildLeavesNoCompilerRunning(t *testing.T) {
	scratch := fakeGo(t, makeOutput+`; [ -p "$SCRATCH/pipe" ] || exit 0; sleep 600 > "$SCRATCH/pipe" & wait`)
	pipe := filepath.Join(scratch, "pipe")
	must(t, syscall.Mkfifo(pipe, 0o600))

	ctx, interrupt := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := Assets(ctx, io.Discard)
		result <- err
	}()
	compiler, err := os.Open(pipe) // returns once the grandchild holds the other end
	must(t, err)
	defer compiler.Close()
	interrupt()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the interruption", err)
	}
	_, err = io.ReadAll(compiler) // returns once it is gone
	must(t, err)

	must(t, os.Remove(pipe))
	var progress bytes.Buffer
	dir, err := Assets(t.Context(), &progress)
	must(t, err)
	if !isBuilt(dir) || !strings.Contains(progress.String(), "Building etcd and Kubernetes") {
		t.Errorf("the next start did not build again; it said %q", progress.String())
	}
}

func TestAssetsAreTakenOneByOne(t *testing.T) {
	fakeGo(t, makeOutput)
	assets := t.TempDir()
	writeScript(t, filepath.Join(assets, etcd), "")
	t.Setenv(assetsVariable, assets)
	paths, err := findBinaries(t.Context(), io.Discard, etcd, apiServer)
	must(t, err)
	cache, err := cacheDir()
	must(t, err)
	if filepath.Dir(paths[etcd]) != assets || filepath.Dir(paths[apiServer]) != cache {
		t.Errorf("got %v, want etcd from the assets and the API server from the cache", paths)
	}

	t.Setenv(assetsVariable, filepath.Join(assets, "typo"))
	_, err = findBinaries(t.Context(), io.Discard, etcd)
	wantError(t, err, assetsVariable, "typo")
}

func TestFailedStartShowsTheLogAfterRetryingLostPorts(t *testing.T) {
	assets := t.TempDir()
	writeScript(t, filepath.Join(assets, apiServer), "")
	writeScript(t, filepath.Join(assets, etcd), `
[ -e tried ] && { echo the disk is on fire; exit 3; }
: > tried; echo bind: address already in use; exit 1`)
	t.Setenv(assetsVariable, assets)
	_, err := Start(t.Context(), Options{Bare: true})
	wantError(t, err, "etcd stopped (exit status 3)", "the disk is on fire")
}
