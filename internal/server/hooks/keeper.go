package hooks

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/settle-k8s/settle/internal/backoff"
	"github.com/settle-k8s/settle/internal/cluster/reflector"
	"github.com/settle-k8s/settle/internal/cluster/store"
	"github.com/settle-k8s/settle/internal/server/certs"
	"github.com/settle-k8s/settle/internal/server/endpoint"
)

const (
	roundTimeout   = 30 * time.Second
	releaseTimeout = 2 * time.Second
	maxBackoff     = 10 * time.Second
	// idlePeriod is how often the certificate's age is looked at.
	idlePeriod = time.Hour
	// crdPeriod is how often a kind that has no CRD yet is looked for.
	crdPeriod = 5 * time.Second
	// After contestLimit overwritten bundles within contestWindow, rounds come only each contestPeriod.
	contestLimit  = 5
	contestWindow = time.Minute
	contestPeriod = 5 * time.Second

	cannotKeep = "Cannot keep the webhooks' certificate; will try again"
)

// A keeper keeps a self-made certificate in a Secret, and the bundle to trust in every
// object that calls the server. Each replica runs one. All that they write is under
// a resourceVersion, so they need no leader, which could not be elected before its
// cache had been converted.
type keeper struct {
	*Server
	listener listener
	service  types.NamespacedName

	wake    chan struct{}
	watched sets.Set[watch]
	watches sync.WaitGroup

	ring         certs.Ring
	trustedSince time.Time           // since when every caller is known to have had the ring's bundle
	overwritten  []time.Time         // when a caller was lately found with somebody else's bundle
	claimed      sets.Set[types.UID] // callers whose local URLs this process has taken once
	warned       map[string]string   // the latest detail of each warning, so that it is logged once
}

// A watch is of one object, or of a whole kind if the name is empty.
type watch struct {
	kind schema.GroupVersionKind
	key  types.NamespacedName
}

func newKeeper(s *Server) *keeper {
	return &keeper{Server: s, service: s.Service, wake: make(chan struct{}, 1), watched: sets.New[watch](), claimed: sets.New[types.UID](), warned: map[string]string{}}
}

func (k *keeper) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	k.watches.Go(func() { k.run(ctx) })
	return func() {
		cancel()
		k.watches.Wait()
		k.release()
		if k.listener.stop != nil {
			k.listener.stop()
		}
	}
}

func (k *keeper) run(ctx context.Context) {
	for failures := 0; ; {
		next, err := k.round(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			failures = 0
			delete(k.warned, cannotKeep)
			k.unready.Store(nil)
		default:
			if lostRace := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err); !lostRace {
				k.warn(cannotKeep, "error", err.Error())
			}
			if k.unready.Load() != nil {
				k.unready.Store(&err)
			}
			next = backoff.Delay(failures, maxBackoff)
			failures++
		}
		wake := k.wake
		if k.contested() {
			k.warn("Something else keeps writing the webhooks' caBundle, such as cert-manager; stop it, or mount its certificate and pass --webhook-cert-path", "service", k.service.String())
			wake, next = nil, contestPeriod
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(next):
		}
	}
}

// contested reports whether another writer answers each of the keeper's writes. The two
// would go on as fast as they can, and each write to a CRD ends all watches of its kind.
func (k *keeper) contested() bool {
	k.overwritten = slices.DeleteFunc(k.overwritten, func(at time.Time) bool { return time.Since(at) > contestWindow })
	return len(k.overwritten) >= contestLimit
}

// round reads all that it needs from the server, and returns when to look again unless something changes.
//
// It reads the callers before the Secret. A caller that is unchanged when it is
// written to can then not be given an older bundle than another replica gave it.
func (k *keeper) round(lasting context.Context) (next time.Duration, err error) {
	ctx, cancel := context.WithTimeout(lasting, roundTimeout)
	defer cancel()
	follow := func(w watch) { k.follow(lasting, w) }
	callers, complete, err := k.findCallers(ctx, follow)
	if err != nil {
		return 0, err
	}
	if next = idlePeriod; !complete {
		next = crdPeriod
	}
	if serving, err := k.prepare(callers); !serving {
		return next, err
	}
	follow(watch{secretKind(), k.secretKey()})
	if err := k.keepRing(ctx); err != nil {
		return 0, err
	}
	var failures []error
	for _, c := range callers {
		failures = append(failures, k.direct(ctx, c))
	}
	if err := errors.Join(failures...); err != nil {
		return 0, err
	}
	if k.trustedSince.IsZero() {
		k.trustedSince = time.Now()
	}
	if k.ring.Changing() {
		next = min(next, k.Overlap-time.Since(k.trustedSince))
	}
	return next, nil
}

// prepare learns the Service and opens a port, where a local cluster has to say whether and which.
func (k *keeper) prepare(callers []caller) (serving bool, err error) {
	var all []endpoint.Endpoint
	for _, c := range callers {
		all = append(all, c.endpoints...)
	}
	if k.service.Name == "" {
		k.service = k.localService(all)
	}
	if k.service.Name == "" && k.Address != "" {
		return false, errors.New("there is no Service to make a certificate for; set --webhook-service, or mount a certificate and pass --webhook-cert-path")
	}
	ours := slices.DeleteFunc(slices.Clone(all), func(e endpoint.Endpoint) bool { return e.Service != k.service })
	if k.listener.stop == nil && slices.ContainsFunc(ours, func(e endpoint.Endpoint) bool { return e.Local }) {
		if k.listener, err = k.listen("127.0.0.1:0"); err != nil {
			return false, err
		}
	}
	unknown := slices.IndexFunc(ours, func(e endpoint.Endpoint) bool { return !k.serves(e) })
	switch stray := slices.IndexFunc(all, k.serves); {
	case unknown >= 0:
		k.warn("The cluster calls a webhook that is not registered; register it, or correct the path in its marker", "path", ours[unknown].Path)
	case k.listener.stop == nil && stray >= 0:
		k.warn("The cluster calls webhooks that are not served; set --webhook-bind-address", "service", all[stray].Service.String())
	case len(ours) == 0 && stray >= 0:
		k.warn("The cluster calls the webhooks through another Service; name it in --webhook-service", "service", all[stray].Service.String())
	}
	return k.listener.stop != nil, nil
}

func (k *keeper) serves(e endpoint.Endpoint) bool { return k.handlers[e.Path] != nil }

// localService returns the Service through which a local cluster calls this server, if any.
// Operators that admit one kind share its path, so it prefers a Service with this
// operator's name, and then one that is asked for nothing that this server lacks.
func (k *keeper) localService(all []endpoint.Endpoint) types.NamespacedName {
	for _, fits := range []func(types.NamespacedName) bool{
		func(service types.NamespacedName) bool { return service.Name == ServiceName(k.FieldManager) },
		func(service types.NamespacedName) bool {
			return !slices.ContainsFunc(all, func(e endpoint.Endpoint) bool { return e.Service == service && !k.serves(e) })
		},
		func(types.NamespacedName) bool { return true },
	} {
		if i := slices.IndexFunc(all, func(e endpoint.Endpoint) bool { return e.Local && k.serves(e) && fits(e.Service) }); i >= 0 {
			return all[i].Service
		}
	}
	return types.NamespacedName{}
}

// follow has each change to an object start a round.
func (k *keeper) follow(ctx context.Context, w watch) {
	if k.watched.Has(w) {
		return
	}
	k.watched.Insert(w)
	cfg := reflector.Config{Client: k.Client, Log: k.Log, Kind: w.kind, Namespace: w.key.Namespace}
	cfg.Format.MetadataOnly = true
	if w.key.Name != "" {
		cfg.Fields = "metadata.name=" + w.key.Name // which is how RBAC can allow that one alone
	}
	cfg.Store = store.New(store.Config{Kind: w.kind, Observe: func(store.Change) {
		select {
		case k.wake <- struct{}{}:
		default:
		}
	}})
	k.watches.Go(func() { reflector.New(cfg).Run(ctx) })
}

func (k *keeper) warn(message, key, value string) {
	if k.warned[message] != value {
		k.warned[message] = value
		k.Log.Warn(message, key, value)
	}
}
