package test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/test/harness"
)

// A fleet is a test's namespace at home, and one of the same name in another real cluster.
type fleet struct {
	*env
	remote *env
	line   *line // by which the Secret "edge" leads there
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	e, other := newEnv(t), bareCluster.Get(t)
	remote := &env{harness.New(t, other.Config(), harness.Options{Scheme: widgetScheme(t), Namespace: e.NS}), other}
	harness.Create(remote, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.NS}})
	f := &fleet{e, remote, newLine(e, other.Config().Host)}
	f.register("edge", f.line.through(other.Config()))
	return f
}

// register stores a kubeconfig for cfg in a Secret.
func (f *fleet) register(name string, cfg *rest.Config) {
	f.Helper()
	cfg = rest.CopyConfig(cfg)
	f.OK(rest.LoadTLSFiles(cfg))
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: cfg.Host, CertificateAuthorityData: cfg.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"u": {ClientCertificateData: cfg.CertData, ClientKeyData: cfg.KeyData, Token: cfg.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"x": {Cluster: "c", AuthInfo: "u"}},
		CurrentContext: "x",
	})
	f.OK(err)
	f.OK(f.User.Apply(f.Context(), &corev1.Secret{ObjectMeta: f.Meta(name), Data: map[string][]byte{"kubeconfig": text}}))
}

// placing returns a controller that ensures children in the cluster whose Secret the widget's
// mode names, or "edge". It leaves out as many as the widget's size, and all in the mode "none".
func placing(children ...settle.Object) settle.Controller[*Widget] {
	return settle.Controller[*Widget]{OwnsAny: true, Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
		target := settle.Target{Kubeconfig: settle.Key{Namespace: w.Namespace, Name: "edge"}}
		switch w.Spec.Mode {
		case "none":
			return p.Prune(ctx)
		case "":
		default:
			target.Kubeconfig.Name = w.Spec.Mode
		}
		there, err := p.In(ctx, target)
		if err == nil {
			err = ensureEach(ctx, there, children[w.Spec.Size:]...)
		}
		return errors.Join(err, p.Prune(ctx))
	}}
}

// A line is a TCP proxy on loopback that can be cut, or left hanging.
type line struct {
	address string

	mu          sync.Mutex
	state       lineState
	connections map[net.Conn]bool
}

type lineState int

const (
	lineOpen lineState = iota
	lineCut
	lineHanging
)

func newLine(e *env, server string) *line {
	e.Helper()
	to, err := url.Parse(server)
	e.OK(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	e.OK(err)
	l := &line{address: listener.Addr().String(), connections: map[net.Conn]bool{}}
	e.Cleanup(func() {
		listener.Close()
		l.set(lineCut)
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.serve(client, to.Host)
		}
	}()
	return l
}

func (l *line) serve(client net.Conn, to string) {
	defer client.Close()
	l.mu.Lock()
	l.connections[client] = true
	state := l.state
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.connections, client)
	}()
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer server.Close()
	if state != lineCut {
		go func() { _, _ = io.Copy(unlessHanging{l, client}, server) }()
		_, _ = io.Copy(unlessHanging{l, server}, client)
	}
}

type unlessHanging struct {
	line *line
	to   io.Writer
}

func (u unlessHanging) Write(data []byte) (int, error) {
	u.line.mu.Lock()
	hanging := u.line.state == lineHanging
	u.line.mu.Unlock()
	if hanging {
		return len(data), nil
	}
	return u.to.Write(data)
}

// set changes the state. Only hanging leaves the connections open.
func (l *line) set(state lineState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state = state; state != lineHanging {
		for c := range l.connections {
			c.Close()
		}
	}
}

func (l *line) open() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.connections)
}

func (l *line) through(cfg *rest.Config) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Host = "https://" + l.address
	return cfg
}
