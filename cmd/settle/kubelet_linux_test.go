package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/settle-k8s/settle/internal/dev/atomicfile"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

// A kubelet runs Pods of one image under runc. Each has a network of its own, from which only the API server can be reached.
type kubelet struct {
	*harness.Env
	image   string // as umoci names it
	state   string // runc's
	account string // the directory of the ServiceAccount's volume
}

func newKubelet(e *harness.Env, image, token string) *kubelet {
	k := &kubelet{Env: e, image: image, state: e.TempDir(), account: filepath.Join(e.TempDir(), "account")}
	e.OK(atomicfile.Write(filepath.Join(k.account, "ca.crt"), e.Config.CAData, 0o644))
	e.OK(atomicfile.Write(filepath.Join(k.account, "namespace"), []byte(e.NS), 0o644))
	k.project(token)
	return k
}

// project puts a token in the volume of every Pod.
func (k *kubelet) project(token string) {
	k.OK(atomicfile.Write(filepath.Join(k.account, "token"), []byte(token), 0o644))
}

type pod struct {
	*kubelet
	name      string
	container corev1.Container
	network   *os.File // its namespace
	pid       int
	exited    chan error
}

func (k *kubelet) run(name string, spec corev1.PodSpec) *pod {
	p := &pod{kubelet: k, name: name, container: spec.Containers[0], exited: make(chan error, 1)}
	server, err := url.Parse(k.Config.Host)
	k.OK(err)
	bundle := filepath.Join(k.TempDir(), "bundle")
	command(k.T, "", "umoci", "unpack", "--image", k.image, bundle)

	var listener net.Listener
	k.OK(visitNetwork(func() (err error) {
		if p.network, err = newNetwork(); err == nil {
			listener, err = net.Listen("tcp", server.Host)
		}
		return err
	}))
	k.Cleanup(func() { p.network.Close() })
	forward(k.T, listener, func() (net.Conn, error) { return net.Dial("tcp", server.Host) })
	p.configure(filepath.Join(bundle, "config.json"), spec, server)

	log, pidFile := &testenv.Transcript{}, filepath.Join(bundle, "pid")
	cmd := p.runc("run", "--bundle", bundle, "--pid-file", pidFile, p.id())
	cmd.Stdout, cmd.Stderr = log, log
	k.OK(cmd.Start())
	go func() {
		p.exited <- cmd.Wait()
		close(p.exited)
	}()
	k.Cleanup(func() {
		_ = p.runc("delete", "--force", p.id()).Run() // it may have ended
		<-p.exited
		if k.Failed() {
			k.Logf("%s printed:\n%s", name, log)
		}
	})
	k.Eventually(func() error {
		text, err := os.ReadFile(pidFile)
		if err == nil {
			p.pid, err = strconv.Atoi(string(text))
		}
		return err
	})
	return p
}

// id names the container's cgroup too, which all on this machine share.
func (p *pod) id() string { return fmt.Sprint("settle-test-", os.Getpid(), "-", p.name) }

func (p *pod) runc(args ...string) *exec.Cmd {
	return exec.Command("runc", append([]string{"--root", p.state}, args...)...)
}

// configure adds the Pod's spec to what umoci has made of the image's configuration.
func (p *pod) configure(file string, spec corev1.PodSpec, server *url.URL) {
	type object = map[string]any
	var config object
	text, err := os.ReadFile(file)
	p.OK(errors.Join(err, json.Unmarshal(text, &config)))
	process, security := config["process"].(object), p.container.SecurityContext
	if *spec.SecurityContext.RunAsNonRoot && process["user"].(object)["uid"] == 0.0 {
		p.Fatal("the image would run as root")
	}
	args, env, mounts := process["args"].([]any), process["env"].([]any), config["mounts"].([]any)
	for _, arg := range p.container.Args {
		args = append(args, arg)
	}
	env = append(env, "KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
	for _, variable := range p.container.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	mounts = append(mounts, object{"destination": "/var/run/secrets/kubernetes.io/serviceaccount", "source": p.account, "type": "bind", "options": []string{"rbind", "ro"}})
	for _, mount := range p.container.VolumeMounts { // all are emptyDirs
		mounts = append(mounts, object{"destination": mount.MountPath, "source": "tmpfs", "type": "tmpfs", "options": []string{"mode=777"}})
	}
	if slices.Contains(security.Capabilities.Drop, "ALL") {
		process["capabilities"] = object{}
	}
	process["args"], process["env"], process["terminal"], process["noNewPrivileges"] = args, env, false, !*security.AllowPrivilegeEscalation
	config["mounts"], config["hostname"], config["root"].(object)["readonly"] = mounts, p.name, *security.ReadOnlyRootFilesystem
	network := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), p.network.Fd())
	config["linux"].(object)["namespaces"] = []object{{"type": "pid"}, {"type": "ipc"}, {"type": "uts"}, {"type": "mount"}, {"type": "network", "path": network}}
	text, err = json.Marshal(config)
	p.OK(errors.Join(err, os.WriteFile(file, text, 0o600)))
}

// terminate sends SIGTERM, and returns an error unless the container then exits with 0.
func (p *pod) terminate() error {
	p.OK(p.runc("kill", p.id(), "TERM").Run())
	return harness.Receive(p.T, p.exited)
}

func (p *pod) dial(port intstr.IntOrString) (conn net.Conn, err error) {
	i := slices.IndexFunc(p.container.Ports, func(c corev1.ContainerPort) bool { return c.Name == port.StrVal })
	if i < 0 {
		return nil, fmt.Errorf("the container has no port %s", &port)
	}
	network, err := p.network.SyscallConn() // unlike Fd, it is safe beside the test's cleanup
	if err != nil {
		return nil, err
	}
	err = visitNetwork(func() (err error) {
		if closed := network.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) }); closed != nil || err != nil {
			return errors.Join(closed, err)
		}
		conn, err = net.Dial("tcp", fmt.Sprint("127.0.0.1:", p.container.Ports[i].ContainerPort))
		return err
	})
	return conn, err
}

// probe returns nil if the container is both live and ready.
func (p *pod) probe() error {
	for _, probe := range []*corev1.Probe{p.container.LivenessProbe, p.container.ReadinessProbe} {
		dial := func(context.Context, string, string) (net.Conn, error) { return p.dial(probe.HTTPGet.Port) }
		client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, Timeout: testenv.Patience}
		resp, err := client.Get("http://pod" + probe.HTTPGet.Path)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(resp.Body)
		if resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
			return errors.Join(err, fmt.Errorf("%s: %s: %s", probe.HTTPGet.Path, resp.Status, body))
		}
	}
	return nil
}

// newNetwork moves this thread to a new network namespace, whose loopback is up.
func newNetwork() (*os.File, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("making a network namespace: %w", err)
	}
	socket, socketErr := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	loopback, err := unix.NewIfreq("lo")
	if err := errors.Join(socketErr, err); err != nil {
		return nil, err
	}
	defer unix.Close(socket)
	loopback.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback); err != nil {
		return nil, err
	}
	return os.Open("/proc/thread-self/ns/net")
}

// visitNetwork calls f, which may enter another network namespace, and then leaves that. The sockets that f opens stay in it.
func visitNetwork(f func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	result := f()
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		return err // and the thread stays locked, so that nothing else runs there
	}
	runtime.UnlockOSThread()
	return result
}

// forward joins each connection that listener accepts to one from dial, until the test ends.
func forward(t *testing.T, listener net.Listener, dial func() (net.Conn, error)) {
	t.Cleanup(func() { listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // an error ends the connection, which its users see
		to.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := dial(); err != nil {
				near.Close()
			} else {
				go pipe(near, far)
				go pipe(far, near)
			}
		}
	}()
}
