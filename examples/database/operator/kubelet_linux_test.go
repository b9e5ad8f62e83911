package operator

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/test/harness"
)

const nobody = 65534

// A kubelet runs the operator's Pods as processes of this machine. It replaces
// their mount paths by directories, and their host names by ports on loopback.
type kubelet struct {
	t        *testing.T
	root     string // holds a directory for each volume
	bin      string // holds PostgreSQL's programs
	password string // of every Secret
	user     *syscall.Credential
	ports    map[string]string // by Pod name
}

func newKubelet(t *testing.T) *kubelet {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // the pattern is valid
	slices.Reverse(debian)
	postgres, err := filepath.EvalSymlinks(testenv.Program(t, append([]string{"postgres"}, debian...)...))
	harness.Must(t, err)
	// Only its owner could enter a t.TempDir, and its path may be too long for a socket.
	root, err := os.MkdirTemp("", "pg")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, os.RemoveAll(root)) })

	k := &kubelet{t: t, root: root, bin: filepath.Dir(postgres), ports: map[string]string{}}
	if os.Getuid() == 0 { // PostgreSQL refuses to run as root
		k.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	k.dir("")
	return k
}

// dir returns the directory of a volume.
func (k *kubelet) dir(volume string) string {
	path := filepath.Join(k.root, volume)
	harness.Must(k.t, os.MkdirAll(path, 0o700))
	if k.user != nil {
		harness.Must(k.t, os.Chown(path, nobody, nobody))
	}
	return path
}

func (k *kubelet) port(pod string) string {
	for k.ports[pod] == "" {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		harness.Must(k.t, err)
		port := fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
		harness.Must(k.t, l.Close())
		if !slices.Contains(slices.Collect(maps.Values(k.ports)), port) {
			k.ports[pod] = port
		}
	}
	return k.ports[pod]
}

// resolve turns "host=POD.SERVICE.NAMESPACE.svc" into that Pod's address, and
// "host=SERVICE.NAMESPACE.svc" into those of its first two members.
func (k *kubelet) resolve(value string) string {
	host, ok := strings.CutPrefix(value, "host=")
	switch names := strings.Split(host, "."); {
	case !ok:
		return value
	case len(names) == 4:
		return "host=127.0.0.1 port=" + k.port(names[0])
	default:
		return fmt.Sprintf("host=127.0.0.1,127.0.0.1 port=%s,%s", k.port(names[0]+"-0"), k.port(names[0]+"-1"))
	}
}

// localize returns the environment of pod's container, and a function that does
// to a word of its command what the kubelet and the mounts would.
func (k *kubelet) localize(pod *corev1.Pod) (env map[string]string, expand func(string) string) {
	container, mounts := pod.Spec.Containers[0], map[string]string{}
	for _, mount := range container.VolumeMounts {
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if claim := volume.PersistentVolumeClaim; claim != nil {
			mounts[mount.MountPath] = k.dir(claim.ClaimName)
		} else {
			mounts[mount.MountPath] = k.dir(pod.Name + "-" + volume.Name)
		}
	}
	env = map[string]string{"PATH": k.bin + ":/usr/bin:/bin", "PGPORT": k.port(pod.Name), "PGHOST": mounts["/var/run/postgresql"]}
	reference := regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	expand = func(word string) string {
		for path, dir := range mounts {
			if rest, ok := strings.CutPrefix(word, path); ok {
				return dir + rest
			}
		}
		return reference.ReplaceAllStringFunc(word, func(match string) string {
			if match == "$$" {
				return "$"
			}
			if value, ok := env[match[2:len(match)-1]]; ok {
				return value
			}
			return match
		})
	}
	for _, v := range container.Env {
		switch {
		case v.ValueFrom == nil:
			env[v.Name] = k.resolve(expand(v.Value))
		case v.ValueFrom.SecretKeyRef != nil:
			env[v.Name] = k.password
		default:
			env[v.Name] = pod.Labels[strings.Split(v.ValueFrom.FieldRef.FieldPath, "'")[1]]
		}
	}
	return env, expand
}

// command prepares words to run in pod's container.
func (k *kubelet) command(ctx context.Context, pod *corev1.Pod, words ...string) *exec.Cmd {
	env, expand := k.localize(pod)
	cmd := exec.CommandContext(ctx, "/usr/bin/env") // which looks in the container's PATH
	for _, word := range words {
		cmd.Args = append(cmd.Args, expand(word))
	}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	// SIGQUIT is PostgreSQL's immediate shutdown, which takes its children along.
	cmd.Dir, cmd.SysProcAttr = k.root, &syscall.SysProcAttr{Credential: k.user, Setpgid: true, Pdeathsig: syscall.SIGQUIT}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGQUIT) }
	cmd.WaitDelay = 30 * time.Second
	return cmd
}

// exec runs a command in pod's container, and returns what it printed.
func (k *kubelet) exec(pod *corev1.Pod, words ...string) (string, error) {
	ctx, cancel := context.WithTimeout(k.t.Context(), testenv.Patience)
	defer cancel()
	out, err := k.command(ctx, pod, words...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", pod.Name, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

func (k *kubelet) entrypoint(pod *corev1.Pod) []string {
	container := pod.Spec.Containers[0]
	words := slices.Concat(container.Command, container.Args)
	if env, _ := k.localize(pod); len(container.Ports) > 0 {
		words = append(words, "-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories="+env["PGHOST"])
	}
	return words
}

// run runs pod to its end.
func (k *kubelet) run(pod *corev1.Pod) error {
	_, err := k.exec(pod, k.entrypoint(pod)...)
	return err
}

// A server is a Pod that keeps running.
type server struct {
	*corev1.Pod
	log  func() string
	kill func() // without warning, as in a crash
}

func (k *kubelet) start(pod *corev1.Pod) server {
	out, err := os.CreateTemp(k.root, pod.Name+"-*.log")
	harness.Must(k.t, err)
	defer out.Close()
	ctx, cancel := context.WithCancel(k.t.Context())
	cmd := k.command(ctx, pod, k.entrypoint(pod)...)
	cmd.Stdout, cmd.Stderr = out, out
	s := server{
		Pod: pod,
		log: func() string {
			text, err := os.ReadFile(out.Name())
			harness.Must(k.t, err)
			return string(text)
		},
		kill: sync.OnceFunc(func() {
			cancel()
			_ = cmd.Wait() // it was killed
		}),
	}
	k.t.Cleanup(func() {
		s.kill()
		if k.t.Failed() {
			k.t.Logf("the log of %s:\n%s", pod.Name, s.log())
		}
	})
	harness.Must(k.t, cmd.Start())
	return s
}

// startReady is start, and waits for the readiness probe.
func (k *kubelet) startReady(pod *corev1.Pod) server {
	k.t.Helper()
	s := k.start(pod)
	testenv.Eventually(k.t, func() error {
		_, err := k.exec(pod, pod.Spec.Containers[0].ReadinessProbe.Exec.Command...)
		return err
	})
	return s
}
