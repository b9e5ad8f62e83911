package roles

import (
	"errors"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

const (
	maxVerbosity = 7
	// defaultRuns is as many as fit the memory that a generated Deployment has, at runMemory each.
	defaultRuns, runMemory = 4, 256 << 20
)

// Options hold for every entry.
type Options struct {
	MaxRuns                    int
	Timeout                    time.Duration // of one run
	Verbosity                  int
	Args                       []string
	RolesPath, CollectionsPath string
	LogEvents                  string
	InjectOwner                bool
	HasPeriod                  bool // --reconcile-period was given
}

// DefaultOptions are those of a command line without flags.
func DefaultOptions() Options {
	return Options{MaxRuns: min(runtime.GOMAXPROCS(0), defaultRuns), Timeout: 30 * time.Minute, Verbosity: 2, LogEvents: "tasks", InjectOwner: true}
}

// BindFlags defines the flags on set. Once that is parsed, the function returns what they say.
func BindFlags(set *pflag.FlagSet) func() (Options, error) {
	o := DefaultOptions()
	runs := set.Int("ansible-max-runs", 0, "the `number` of playbooks to run at a time, across all kinds; by default one for each CPU, up to 4")
	set.DurationVar(&o.Timeout, "ansible-timeout", o.Timeout, "end a run of a playbook after this long")
	set.IntVar(&o.Verbosity, "ansible-verbosity", o.Verbosity, "Ansible's `level` of verbosity, from 0 to 7")
	args := set.String("ansible-args", "", "further `arguments` for ansible-playbook")
	set.StringVar(&o.RolesPath, "ansible-roles-path", "", "the `directories` to find roles in, before the project's own")
	set.StringVar(&o.CollectionsPath, "ansible-collections-path", "", "the `directories` to find collections in")
	set.StringVar(&o.LogEvents, "ansible-log-events", o.LogEvents, "`what` to log of a run: tasks, everything or nothing")
	set.BoolVar(&o.InjectOwner, "inject-owner-ref", true, "give each object that a playbook creates its owner")
	set.Int("proxy-port", 0, "")     // each pass has a free one
	_ = set.MarkHidden("proxy-port") // fails only for a flag that does not exist
	return func() (Options, error) {
		o.LogEvents, o.HasPeriod = strings.ToLower(o.LogEvents), set.Changed("reconcile-period")
		if set.Changed("ansible-max-runs") {
			o.MaxRuns = *runs
		}
		var closed bool
		switch o.Args, closed = splitWords(*args); {
		case !closed:
			return o, errors.New("--ansible-args has a quote that is not closed")
		case o.MaxRuns < 1 || o.Timeout <= 0:
			return o, errors.New("--ansible-max-runs and --ansible-timeout must be above zero")
		case o.Verbosity < 0 || o.Verbosity > maxVerbosity:
			return o, errors.New("--ansible-verbosity must be from 0 to 7")
		case !slices.Contains([]string{"tasks", "everything", "nothing"}, o.LogEvents):
			return o, errors.New("--ansible-log-events must be tasks, everything or nothing")
		}
		return o, nil
	}
}

var (
	quoted    = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
	shellWord = regexp.MustCompile(`(?:` + quoted.String() + `|[^\s"'])+`)
)

// splitWords splits at the spaces outside quotes.
func splitWords(text string) (words []string, closed bool) {
	for _, word := range shellWord.FindAllString(text, -1) {
		words = append(words, quoted.ReplaceAllString(word, "$1$2"))
	}
	return words, strings.TrimSpace(shellWord.ReplaceAllString(text, "")) == ""
}
