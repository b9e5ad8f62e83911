package settle

import (
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// Options configure a [Manager]. Only Name is required. With nothing else set,
// the manager opens no port and takes no Lease.
type Options struct {
	// Name identifies the program in the cluster: it is the field manager of its
	// writes, the source of its Events, and part of its finalizers. It must be a
	// DNS label, such as "database-operator", and must not change between releases.
	Name string
	// Scheme maps Go types to kinds. If nil, it holds the built-in kinds.
	Scheme *runtime.Scheme
	// Logger receives the runtime's log. If nil, LogLevel and LogFormat describe one
	// on standard error, and if those are empty too it is slog.Default().
	Logger *slog.Logger
	// LogLevel is debug, info, warn or error. LogFormat is text or json.
	LogLevel, LogFormat string
	// TracerProvider, if set, gets a span for each pass and each request.
	TracerProvider trace.TracerProvider
	// Kubeconfig is the file that LoadConfig reads. NewManager does not use it.
	Kubeconfig string

	// Namespaces limits the cache of every namespaced kind, and so what
	// controllers see. If empty, all namespaces are cached.
	Namespaces []string
	// NamespaceSelector is Namespaces for a set that follows their labels while the manager
	// runs. It needs list and watch on Namespaces. Objects in one that stops matching are
	// left as they are: nothing there is finalized or pruned, and Gone is not called.
	NamespaceSelector labels.Selector
	// Kinds changes how single kinds are cached. They are watched from the start,
	// so listing a kind that passes only read keeps it warm on standbys.
	Kinds []KindOptions
	// HotSetBytes bounds the objects that are kept decoded, for all kinds together.
	// If zero, that is 256 KiB, and more only while the same objects are read
	// every few seconds: up to 96 MiB, or a quarter of GOMEMLIMIT if that is less.
	// The extra is freed within a minute of the last read. Any other value is a
	// fixed budget, which an object enters when it is read a second time.
	HotSetBytes int

	// AllowInKubeconfigs lists what a kubeconfig that [Pass.In] reads may use: "exec",
	// "auth-provider", "files", "proxy" or "insecure". Each lets whoever can write such
	// a Secret run commands as the operator, read its files, or divert its requests.
	AllowInKubeconfigs []string

	// ShutdownGrace is how long passes and background functions may go on once
	// Run's context has ended. If zero, it is 20 s.
	ShutdownGrace time.Duration

	// LeaderElection runs passes only while this replica holds a Lease, which
	// client-go's elector can contend for too. A standby keeps its cache warm.
	//
	// No pass starts a write after the Lease's deadline. Requests that were sent
	// before it, Events, calls outside the cluster and Manager.Client are not fenced.
	LeaderElection bool
	// Shards, if above 1, spreads keys over that many Leases, which the live replicas
	// share evenly. It implies LeaderElection; the holder of the first shard leads.
	// Replicas that disagree on it never work at the same time.
	Shards int
	// LeaseName defaults to Name, and LeaseNamespace to the Pod's namespace.
	LeaseName, LeaseNamespace string
	// LeaseDuration is how long others wait for a replica that has gone silent. It
	// stops writing after two thirds of that. If zero, it is 15 s.
	LeaseDuration time.Duration

	// MetricsAddress serves /metrics. Like the other addresses it is HOST:PORT or
	// :PORT, and is off if it is empty or "0".
	MetricsAddress string
	// MetricsSecure serves metrics over TLS, to bearer tokens that may get /metrics.
	MetricsSecure bool
	// MetricsCertDir holds the tls.crt and tls.key for MetricsSecure, and may change
	// while they are served. If empty, the certificate is self-signed.
	MetricsCertDir string
	// HealthAddress serves /healthz and /readyz.
	HealthAddress string
	// PprofAddress serves Go's profiles, on loopback if it names no host.
	PprofAddress string
	// DebugAddress keeps a record of recent passes, and serves it as a web page and
	// to "settle explain", on loopback if it names no host. It shows cached objects,
	// Secrets aside. Anywhere but on loopback it uses TLS, with the certificate that secure
	// metrics have, and answers only bearer tokens that may get /debug/settle.
	DebugAddress string

	// WebhookAddress serves what package webhook registered, over TLS. If it is empty,
	// webhooks are served only to a local cluster, on loopback. "0" turns them off.
	WebhookAddress string
	// WebhookCertDir holds their tls.crt and tls.key, and may change while they are served.
	// If it is empty, the manager keeps a certificate of its own in a Secret, renews
	// it, and has the webhook configurations and CRDs that name its Service trust it.
	WebhookCertDir string
	// WebhookService is that Service, as NAMESPACE/NAME, or as a NAME in the Pod's
	// namespace. If empty, it is the manager's Name followed by "-webhook".
	WebhookService string

	// DryRun makes the manager advisory. It takes no Lease, emits no Event and serves no webhook,
	// and each write, also of its Client, is logged with what it would change and not stored.
	DryRun bool
}

// KindOptions change how one kind is cached, in all of its versions.
type KindOptions struct {
	// Kind is an empty object of the kind, such as &corev1.Pod{}.
	Kind Object
	// Namespaces replaces Options.Namespaces and NamespaceSelector for this kind, unless
	// it is empty. To cache it everywhere, list metav1.NamespaceAll.
	Namespaces []string
	// Labels and Fields leave out the objects that they do not match. To cached
	// reads, those do not exist.
	Labels labels.Selector
	Fields fields.Selector
	// JSON holds a built-in kind as JSON instead of protobuf. That is slower. A kind
	// whose watch starts for an unstructured read is held so anyway. In any other, such
	// a read takes a request for each object with fields that are newer than the Go type.
	JSON bool
	// Bodies says when to fetch more than an object's metadata.
	Bodies Bodies
}

// Bodies says when the cache fetches more of an object than its metadata. The
// zero value means BodiesOnDemand for Secrets, and BodiesAlways for other kinds.
type Bodies string

const (
	// BodiesAlways watches whole objects.
	BodiesAlways Bodies = "Always"
	// BodiesOnDemand watches metadata, less kubectl's last-applied-configuration
	// annotation. A body is fetched when it is read, and held until it changes.
	BodiesOnDemand Bodies = "OnDemand"
)
