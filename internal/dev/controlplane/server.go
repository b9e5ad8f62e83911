package controlplane

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"time"

	"k8s.io/client-go/rest"
)

const (
	loopback = "127.0.0.1"

	// Ports come from below the range that the system hands out, so that no
	// other socket is given one while its server restarts.
	firstPort, portCount = 20000, 10000
	portAttempts         = 20

	probeTimeout = 30 * time.Second
)

// A server is one program of the control plane, across its restarts.
type server struct {
	name   string
	binary string
	dir    *directory
	flags  func(port int) []string
	tls    rest.TLSClientConfig // for ready
	ready  probe
	failed func(error) // told of an exit that stop did not cause

	port    int
	pinned  bool // clients know the port, so it must not change
	process *process
	unwatch context.CancelFunc
}

// A probe returns nil once a server is ready.
type probe func(ctx context.Context, get getter) error

// A getter returns the body that a server answers a path with, if the status is 200.
type getter func(ctx context.Context, path string) (string, error)

func loopbackURL(port int) string {
	return "https://" + loopbackAddress(port)
}

func loopbackAddress(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

// start runs the server, unless it is running, and waits until it is ready. The
// first start moves on from a port that is taken; later ones insist on theirs.
func (s *server) start(ctx context.Context) error {
	if s.process != nil {
		return nil
	}
	for attempt := 1; ; attempt++ {
		if s.port == 0 {
			s.port = firstPort + rand.IntN(portCount)
		}
		portTaken, err := s.tryStart(ctx)
		if !portTaken || attempt == portAttempts {
			return err
		}
		if !s.pinned {
			s.port = 0
			continue
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pollInterval):
		}
	}
}

func (s *server) tryStart(ctx context.Context) (portTaken bool, err error) {
	listener, err := net.Listen("tcp", loopbackAddress(s.port))
	if err != nil {
		return true, fmt.Errorf("%s needs a port: %w", s.name, err)
	}
	if err := listener.Close(); err != nil {
		return false, err
	}

	cmd := exec.Command(s.binary, s.flags(s.port)...)
	cmd.Dir = s.dir.path(runDir)
	cmd.Env = serverEnvironment()
	p, err := startProcess(s.name, cmd, s.dir.path(runDir, s.name+".log"))
	if err != nil {
		return false, err
	}
	if err := s.waitUntil(ctx, p, s.ready); err != nil {
		p.kill()
		return p.lostPort(), err
	}

	watching, unwatch := context.WithCancel(context.Background())
	go func() {
		<-p.exited
		if watching.Err() == nil {
			s.failed(p.exitError())
		}
	}()
	s.process, s.unwatch, s.pinned = p, unwatch, true
	return false, nil
}

// waitUntil polls the server until ready passes, for as long as p lives. It
// verifies the certificate, so whoever won a race for the port cannot pass.
func (s *server) waitUntil(ctx context.Context, p *process, ready probe) error {
	tlsConfig, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: s.tls})
	if err != nil {
		return err
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig}, Timeout: probeTimeout}
	defer client.CloseIdleConnections()
	get := func(ctx context.Context, path string) (string, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, loopbackURL(s.port)+path, nil)
		if err != nil {
			return "", err
		}
		resp, err := client.Do(req)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err == nil && resp.StatusCode != http.StatusOK {
			err = fmt.Errorf("GET %s: %s", path, resp.Status)
		}
		return string(body), err
	}
	return p.waitUntil(ctx, func(ctx context.Context) error { return ready(ctx, get) })
}

func (s *server) stop() {
	if s.process == nil {
		return
	}
	s.unwatch()
	s.process.kill()
	s.process = nil
}

// serverEnvironment leaves out nearly everything: ETCD_* variables clash with
// flags, and KUBERNETES_SERVICE_HOST would lead to the cluster that we run in.
func serverEnvironment() []string {
	env := []string{"GOGC=200"} // starting is mostly allocation; trade some memory for CPU
	for _, name := range []string{"PATH", "TMPDIR", "TEMP", "SYSTEMROOT"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}
