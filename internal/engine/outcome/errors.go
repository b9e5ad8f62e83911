// Package outcome reads what a pass returned: the state to show, and when to run again.
package outcome

import (
	"fmt"
	"time"
)

// A State is what a pass found. Except for Ready, Conflict and Skipped, each is
// also the type of the condition that is then true.
type State string

// The states that a pass can end in.
const (
	Ready       State = "Ready"
	Progressing State = "Progressing"
	Blocked     State = "Blocked"
	Stalled     State = "Stalled"
	Degraded    State = "Degraded"
	Conflict    State = "Conflict"
	Skipped     State = "Skipped"
)

// A Declared error says itself which state it stands for.
type Declared struct {
	State  State
	Reason string
	Err    error
	// Unwatched marks a Blocked error whose cause no watch will report.
	Unwatched bool
}

// Declare returns an error for state, with a message formatted as by fmt.Errorf.
func Declare(state State, reason, format string, args ...any) error {
	return &Declared{State: state, Reason: reason, Err: fmt.Errorf(format, args...)}
}

func (d *Declared) Error() string { return d.Err.Error() }
func (d *Declared) Unwrap() error { return d.Err }

// A Delayed error is not retried sooner than Delay.
type Delayed struct {
	Err   error
	Delay time.Duration
}

func (d *Delayed) Error() string { return d.Err.Error() }
func (d *Delayed) Unwrap() error { return d.Err }

// A Panic is a recovered panic.
type Panic struct {
	Value string
	Stack []byte
}

func (p *Panic) Error() string { return "panic: " + p.Value }
