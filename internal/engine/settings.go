package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/settle-k8s/settle/internal/cluster/object"
	"github.com/settle-k8s/settle/internal/engine/lease"
	"github.com/settle-k8s/settle/internal/server/hooks"
)

// These functions turn the text of a manager's options into parts of a Config. Their errors name the option.

// NewLogger returns one that writes to standard error.
func NewLogger(levelName, format string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return nil, fmt.Errorf("there is no log level %q; use debug, info, warn or error", levelName)
	}
	switch options := (&slog.HandlerOptions{Level: level}); format {
	case "", "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("there is no log format %q; use text or json", format)
}

// NamespaceSet returns namespaces sorted and without repeats, or nil for all.
func NamespaceSet(setting string, namespaces []string) ([]string, error) {
	for _, namespace := range namespaces {
		if namespace == "" && len(namespaces) == 1 {
			return nil, nil
		}
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			return nil, fmt.Errorf("%s holds %q, which cannot be a namespace: %s", setting, namespace, strings.Join(problems, "; "))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces))), nil
}

// WebhookService returns the zero Key if only a local cluster can name the Service. That
// holds without an address even in a Pod, which may be where tests run.
func WebhookService(operator, named, address string) (object.Key, error) {
	namespace, inPod := podNamespace()
	if named == "" {
		if !inPod || address == "" {
			return object.Key{}, nil
		}
		return object.Key{Namespace: namespace, Name: hooks.ServiceName(operator)}, nil
	}
	service := object.Key{Namespace: namespace, Name: named}
	if namespace, name, qualified := strings.Cut(named, "/"); qualified {
		service = object.Key{Namespace: namespace, Name: name}
	}
	if len(validation.IsDNS1123Label(service.Namespace))+len(validation.IsDNS1123Label(service.Name)) > 0 {
		return object.Key{}, fmt.Errorf("Options.WebhookService is %q; write it as NAMESPACE/NAME, or in a Pod as NAME", named)
	}
	return service, nil
}

// CompleteLease checks config, and gives it the Pod's namespace if it has none.
func CompleteLease(config lease.Config) (*lease.Config, error) {
	if config.Namespace == "" {
		var inPod bool
		if config.Namespace, inPod = podNamespace(); !inPod {
			return nil, errors.New("outside a Pod, the Lease needs a namespace; set Options.LeaseNamespace or --leader-election-namespace")
		}
	}
	switch {
	case config.Duration < 3*time.Second || config.Duration%time.Second != 0:
		return nil, fmt.Errorf("Options.LeaseDuration is %v; set it to whole seconds, at least 3", config.Duration)
	case len(validation.IsDNS1123Label(config.Namespace)) > 0:
		return nil, fmt.Errorf("Options.LeaseNamespace is %q, which cannot be a namespace; use lower-case letters, digits and dashes", config.Namespace)
	case len(validation.IsDNS1123Subdomain(config.Name)) > 0 || config.Shards > 1 && len(validation.IsValidLabelValue(config.Name)) > 0:
		return nil, fmt.Errorf("Options.LeaseName is %q; use lower-case letters, digits, dashes and dots, and with shards at most 63", config.Name)
	}
	return &config, nil
}

// podNamespace returns the namespace of the Pod that this process runs in.
func podNamespace() (namespace string, inPod bool) {
	text, err := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return strings.TrimSpace(string(text)), err == nil
}
