// Package explain records why passes ran, what they did and what was diagnosed,
// and serves that as JSON. Nothing in it affects when or how a key runs.
//
// The types in this file are the debug server's replies and the output of
// "settle explain -o json". Fields may be added, but never renamed. All text in
// them comes from the cluster or from users' code, and must be escaped when shown.
package explain

import (
	"context"
	"time"
)

// A Source is a manager, as the debug server sees it.
type Source interface {
	Overview() Overview
	Objects(ObjectQuery) ObjectList
	// Stories returns one story for each controller of the kind, which may be given
	// as a kind, a plural, or the name of a controller or task. It fails if there is none.
	Stories(ctx context.Context, kind, namespace, name string) ([]Story, error)
}

// An Overview is a manager at one moment.
type Overview struct {
	Name        string       `json:"name"`
	Started     time.Time    `json:"started"`
	Now         time.Time    `json:"now"`
	DryRun      bool         `json:"dryRun,omitempty"`
	Stale       string       `json:"stale,omitempty"` // why what it knows may be out of date, if so
	Lease       *Lease       `json:"lease,omitempty"` // nil without leader election
	Controllers []Controller `json:"controllers"`
	Caches      []Cache      `json:"caches"`
	HotSet      HotSet       `json:"hotSet"`
	Diagnoses   []Diagnosis  `json:"diagnoses"` // the open ones, oldest first; at most 100 of each controller
}

// A Lease is this replica's part in leader election.
type Lease struct {
	Name     string `json:"name"`
	Identity string `json:"identity"`
	Shards   int    `json:"shards"`
	Held     []int  `json:"held"`
	Waiting  string `json:"waiting,omitempty"` // why it holds nothing
}

// A Controller is a controller or a task, and its queue.
type Controller struct {
	Name       string          `json:"name"`
	Kind       string          `json:"kind,omitempty"` // empty for a task
	Workers    int             `json:"workers"`
	Running    []Running       `json:"running"`
	Fresh      int             `json:"fresh"`      // keys that wait because of a change
	Background int             `json:"background"` // keys that wait for start-up work, a retry or a recheck
	Adds       uint64          `json:"adds"`
	Passes     uint64          `json:"passes"`
	Objects    map[string]int  `json:"objects"`   // by Object.Condition
	Diagnoses  map[Problem]int `json:"diagnoses"` // open ones
}

// Running is a pass under way.
type Running struct {
	Object  Ref     `json:"object"`
	Seconds float64 `json:"seconds"`
}

// A Cache is the watch and store of one kind.
type Cache struct {
	Group       string    `json:"group"`
	Version     string    `json:"version"`
	Kind        string    `json:"kind"`
	Scope       string    `json:"scope,omitempty"` // how it is narrowed, in words
	Objects     int       `json:"objects"`
	Bytes       int       `json:"bytes"`
	Relists     uint64    `json:"relists"`
	LastContact time.Time `json:"lastContact,omitzero"`
	Problem     string    `json:"problem,omitempty"`
	// Optional is set for a kind that is not installed, and that no controller is for.
	Optional bool `json:"optional,omitempty"`
}

// A HotSet is the objects that are kept decoded.
type HotSet struct {
	Objects int    `json:"objects"`
	Bytes   int    `json:"bytes"`
	Hits    uint64 `json:"hits"`
	Misses  uint64 `json:"misses"`
}

// A Ref names an object. That of a task is empty.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Cluster is the NAMESPACE/NAME of the kubeconfig's Secret, for an object in another cluster.
	Cluster string `json:"cluster,omitempty"`
}

// String returns, say, "Service shop/db".
func (r Ref) String() string {
	switch cluster := r.Cluster; {
	case cluster != "":
		r.Cluster = ""
		return r.String() + " in cluster " + cluster
	case r.Name == "":
		return r.Kind
	case r.Namespace == "":
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// An ObjectQuery selects objects. Empty fields do not narrow it.
type ObjectQuery struct {
	Controller    string
	Condition     string
	Text          string // words that are each in "namespace/name", the condition or the reason, in any case
	Offset, Limit int
}

// An ObjectList is one page of a query's result, sorted by controller, namespace and name.
type ObjectList struct {
	Stale   string   `json:"stale,omitempty"` // as in Overview
	Total   int      `json:"total"`
	Objects []Object `json:"objects"`
}

// An Object is how one key's last pass ended.
type Object struct {
	Controller string `json:"controller"`
	Object     Ref    `json:"object"`
	// Condition is Ready, Progressing, Blocked, Stalled, Degraded or Skipped.
	Condition string `json:"condition"`
	Reason    string `json:"reason,omitempty"`
	Diagnosed bool   `json:"diagnosed,omitempty"`
}

// A Story is all that one controller knows of one object.
type Story struct {
	Object                    // its Condition is empty if no pass has ended
	Message      string       `json:"message,omitempty"`
	Now          time.Time    `json:"now"`
	Stale        string       `json:"stale,omitempty"` // as in Overview, of the kinds that the story depends on
	Notes        []string     `json:"notes,omitempty"` // why nothing happens, if so
	Next         Next         `json:"next"`
	Diagnoses    []Diagnosis  `json:"diagnoses,omitempty"`
	Passes       []Pass       `json:"passes,omitempty"`  // newest first; older ones have been dropped
	Ignored      []Cause      `json:"ignored,omitempty"` // changes since the last pass that woke nothing
	Children     []Ref        `json:"children,omitempty"`
	MoreChildren int          `json:"moreChildren,omitempty"`
	Dependencies []Dependency `json:"dependencies,omitempty"` // what the last pass read, children aside
}

// Next is when and why a key will run.
type Next struct {
	At  time.Time `json:"at,omitzero"` // zero unless a timer is set
	Why string    `json:"why"`         // completes "It runs next …"
}

// A Pass is one run.
type Pass struct {
	ID         uint64       `json:"id"`
	Started    time.Time    `json:"started"`
	Seconds    float64      `json:"seconds"`
	Causes     []Cause      `json:"causes"`
	MoreCauses int          `json:"moreCauses,omitempty"`
	Reads      []Dependency `json:"reads,omitempty"`
	MoreReads  int          `json:"moreReads,omitempty"`
	Writes     []Write      `json:"writes,omitempty"`
	MoreWrites int          `json:"moreWrites,omitempty"`
	// MoreSkipped counts the skipped writes that are in neither Writes nor MoreWrites.
	MoreSkipped int `json:"moreSkipped,omitempty"`
	// Outcome is an Object.Condition, or Conflict.
	Outcome string `json:"outcome"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	Next    Next   `json:"next"`
}

// A Why is what woke a key.
type Why string

// The things that wake a key.
const (
	WhyStart     Why = "start"     // the manager started, or took a Lease
	WhySelf      Why = "self"      // its own object changed
	WhyChild     Why = "child"     // a child changed
	WhyRead      Why = "read"      // something that it read changed
	WhyWatch     Why = "watch"     // a Watch mapped a change to it
	WhyWake      Why = "wake"      // Manager.Wake
	WhyRecheck   Why = "recheck"   // RecheckAfter, Resync, or the fallback timer of Progressing
	WhyRetry     Why = "retry"     // backoff, or a conflict
	WhyNamespace Why = "namespace" // a namespace stopped matching the selector
	WhyCluster   Why = "cluster"   // another cluster that it uses went down or came up
	WhyRecovered Why = "recovered" // a kind that it could not read came back
)

// A Cause is one reason for a pass.
type Cause struct {
	Why    Why       `json:"why"`
	At     time.Time `json:"at"`
	Object Ref       `json:"object,omitzero"`
	// Event is "created", "changed" or "deleted", if Object has a name.
	Event    string   `json:"event,omitempty"`
	Managers []string `json:"managers,omitempty"` // the field managers that did it, if known
	Own      bool     `json:"own,omitempty"`      // it is a deletion by an earlier pass of this key
	Diff
}

// A Diff is the fields that differ between two versions.
type Diff struct {
	Fields     []Field `json:"fields,omitempty"`
	MoreFields int     `json:"moreFields,omitempty"`
}

// A Field is one difference. Before and After are short JSON, or "[redacted]", and empty where the field is absent.
type Field struct {
	Path   string `json:"path"` // such as spec.containers[name=db].image
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// A Dependency is one read.
type Dependency struct {
	Verb      string `json:"verb"`            // get or list
	Object    Ref    `json:"object"`          // a list has no name
	Query     string `json:"query,omitempty"` // what narrowed the read
	Found     int    `json:"found"`           // how many objects
	Error     string `json:"error,omitempty"`
	Untracked bool   `json:"untracked,omitempty"`
}

// A Write is one request, or one that Ensure did not send.
type Write struct {
	Verb        string `json:"verb"` // create, update, patch, apply, edit, ensure or delete
	Object      Ref    `json:"object"`
	Subresource string `json:"subresource,omitempty"`
	// Result is created, changed, unchanged, deleted, sent (its effect is not cached) or failed.
	// For what Ensure did not send, it is skipped (nothing differs) or refused.
	Result string `json:"result"`
	DryRun bool   `json:"dryRun,omitempty"`
	Error  string `json:"error,omitempty"`
	Diff
}

// A Problem is a kind of diagnosis. It is also the reason of its Event.
type Problem string

// The problems that are diagnosed.
const (
	ChildRewritten Problem = "ChildRewritten"
	FieldFight     Problem = "FieldFight"
	NeverSettles   Problem = "NeverSettles"
	ChangeIgnored  Problem = "ChangeIgnored"
	StuckPass      Problem = "StuckPass"
	StuckFinalizer Problem = "StuckFinalizer"
)

// A Diagnosis is a likely bug, and what to do about it.
type Diagnosis struct {
	Problem    Problem   `json:"problem"`
	Controller string    `json:"controller"`
	Object     Ref       `json:"object"` // only a kind, if it concerns the whole controller
	Since      time.Time `json:"since"`
	Message    string    `json:"message"`
	Fix        string    `json:"fix"`
}
