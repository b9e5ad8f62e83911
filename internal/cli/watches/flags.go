package watches

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/settle-k8s/settle"
)

// Settings are what the command line and the environment say.
type Settings struct {
	File    string
	Options settle.Options
	Period  time.Duration
	Workers int
}

// Flags are settle's operator flags, and those of Operator SDK that all types share.
type Flags struct {
	set      *pflag.FlagSet
	settings Settings

	requireRBAC, http2, development bool
	level, encoder, lock            string
}

// BindFlags defines the flags on set.
func BindFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{set: set}
	s, own := &f.settings, flag.NewFlagSet("", flag.ContinueOnError)
	s.Options.BindFlags(own)
	own.VisitAll(func(one *flag.Flag) {
		if !strings.HasPrefix(one.Name, "webhook-") {
			set.AddGoFlag(one)
		}
	})
	set.StringVar(&s.File, "watches-file", "watches.yaml", "the `file` that says which kinds to reconcile, and with what")
	set.StringVar(&s.Options.Name, "name", "operator", "the operator's `name`, which is stored on its objects and must not change")
	set.DurationVar(&s.Period, "reconcile-period", 0, "also reconcile each object this often, though changes are watched")
	set.IntVar(&s.Workers, "max-concurrent-reconciles", 0, "the `number` of objects of one kind to reconcile at a time; by default 4")

	// The rest are Operator SDK's ways to say the same, or are refused by name.
	sdk := pflag.NewFlagSet("", pflag.ContinueOnError)
	sdk.BoolVar(&s.Options.LeaderElection, "enable-leader-election", false, "")
	sdk.StringVar(&s.Options.MetricsAddress, "metrics-addr", "", "")
	sdk.BoolVar(&f.requireRBAC, "metrics-require-rbac", false, "")
	sdk.BoolVar(&f.http2, "enable-http2", false, "")
	sdk.StringVar(&f.lock, "leader-elect-resource-lock", "leases", "")
	sdk.BoolVar(&f.development, "zap-devel", false, "")
	sdk.StringVar(&f.level, "zap-log-level", "", "")
	sdk.StringVar(&f.encoder, "zap-encoder", "", "")
	sdk.String("zap-stacktrace-level", "", "")
	sdk.String("zap-time-encoding", "", "")
	sdk.VisitAll(func(one *pflag.Flag) { one.Hidden = true })
	set.AddFlagSet(sdk)
	return f
}

// Settings returns what the parsed flags and the environment say, or refuses a flag by name.
func (f *Flags) Settings(getenv func(string) string) (Settings, error) {
	s, given := f.settings, f.set.Changed
	o := &s.Options
	switch {
	case s.Period < 0 || s.Workers < 0:
		return s, errors.New("--reconcile-period and --max-concurrent-reconciles cannot be negative")
	case given("metrics-require-rbac") && f.requireRBAC != o.MetricsSecure:
		return s, errors.New("--metrics-require-rbac cannot differ from --metrics-secure, which always asks for a token; pass both or neither")
	case f.http2:
		return s, errors.New("--enable-http2 cannot be honoured; remove it")
	case f.lock != "leases":
		return s, errors.New("--leader-elect-resource-lock can only be leases")
	case given("zap-stacktrace-level"):
		return s, errors.New("--zap-stacktrace-level cannot be honoured, since only a panic logs a stack; remove it")
	case given("zap-time-encoding"):
		return s, errors.New("--zap-time-encoding cannot be honoured, since times are always in RFC 3339; remove it")
	}
	if err := f.setLog(o); err != nil {
		return s, err
	}
	if len(o.Namespaces) == 0 && o.NamespaceSelector == nil {
		o.Namespaces = strings.FieldsFunc(getenv("WATCH_NAMESPACE"), func(r rune) bool { return r == ',' || r == ' ' })
	}
	if getenv("KUBERNETES_SERVICE_HOST") != "" && o.Kubeconfig == "" && getenv("KUBECONFIG") == "" { // a Pod's probes may count on Operator SDK's defaults
		o.HealthAddress, o.MetricsAddress = cmp.Or(o.HealthAddress, ":8081"), cmp.Or(o.MetricsAddress, ":8080")
	}
	return s, nil
}

func (f *Flags) setLog(o *settle.Options) error {
	level, format := f.level, f.encoder
	if verbosity, err := strconv.Atoi(level); err == nil && verbosity > 0 || level == "" && f.development {
		level = "debug"
	}
	switch {
	case level != "" && level != "debug" && level != "info" && level != "error":
		return fmt.Errorf("--zap-log-level is %q; use debug, info, error or a number above zero", level)
	case format == "console":
		format = "text"
	case format != "" && format != "json":
		return fmt.Errorf("--zap-encoder is %q; use json or console", format)
	}
	o.LogLevel, o.LogFormat = cmp.Or(o.LogLevel, level, "info"), cmp.Or(o.LogFormat, format)
	return nil
}
