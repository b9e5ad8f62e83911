package faults

import (
	"errors"
	"math"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Fault is something that goes wrong. It does nothing until it is part of a [Rule].
type Fault struct {
	stage    stage
	concerns func(Request) bool // nil: every request

	call    func(Request)
	refusal func(Request) *apierrors.StatusError // nil: refuse the connection
	version string
	delay   time.Duration
	spaced  bool // the delays add up
}

// A stage is the point at which a fault acts.
type stage uint8

const (
	arriving stage = iota + 1
	blocking
	answering
	rewinding
	callingBefore
	callingAfter
	losingReply

	delayingEvent
	holdingEvent
	duplicatingEvent
	swallowingListEnd
)

// isExclusive reports whether one rule leaves nothing for a second to do.
func (s stage) isExclusive() bool {
	return s == answering || s == rewinding || s == losingReply || s == swallowingListEnd
}

// Refuse fails a request as a server that is down would: the connection is refused, and nothing is sent.
func Refuse() Fault { return Fault{stage: answering} }

// Fail answers with an HTTP error code and the Status that goes with it. The server sees nothing.
func Fail(code int) Fault {
	return answer(func(req Request) *apierrors.StatusError {
		refusal := apierrors.NewGenericServerResponse(code, req.Verb, req.groupResource(), req.Name, "injected fault", 0, false)
		if code == http.StatusGone {
			refusal.ErrStatus.Reason = metav1.StatusReasonExpired
		}
		return refusal
	})
}

// Conflict answers a write with 409, as if someone else had changed the object first.
func Conflict() Fault {
	fault := answer(func(req Request) *apierrors.StatusError {
		return apierrors.NewConflict(req.groupResource(), req.Name, errors.New("the object has been modified (injected fault)"))
	})
	fault.concerns = Request.IsWrite
	return fault
}

// Throttle answers with 429 and a Retry-After, rounded up to whole seconds.
func Throttle(retryAfter time.Duration) Fault {
	return answer(func(Request) *apierrors.StatusError {
		return apierrors.NewTooManyRequests("too many requests (injected fault)", int(math.Ceil(retryAfter.Seconds())))
	})
}

// RefuseStreamingLists answers them with 422, as a server without the WatchList feature does.
func RefuseStreamingLists() Fault {
	fault := answer(func(Request) *apierrors.StatusError { return streamingRefused() })
	fault.concerns = Request.isStreamingList
	return fault
}

// StaleLists serves each list that accepts any version (resourceVersion=0) as
// of the given one, as a lagging server may. Take the version from an earlier
// list or write; the server must still have it, so it should be at most a few
// minutes old. A streaming list that accepts any version is refused, which
// makes clients list. A client that always asks for current data never hits this.
func StaleLists(resourceVersion string) Fault {
	return Fault{stage: rewinding, version: resourceVersion, concerns: func(req Request) bool {
		return (req.Verb == "list" || req.isStreamingList()) && req.Query.Get("resourceVersion") == "0"
	}}
}

// Block keeps a request waiting until the rule is lifted, and then lets it go
// on. A request that is cancelled meanwhile never reaches the server.
func Block() Fault { return Fault{stage: blocking} }

// OnArrival calls do before any other rule has acted, on the request's own
// goroutine. It may add a rule for that very request, by its Serial.
func OnArrival(do func(Request)) Fault { return Fault{stage: arriving, call: do} }

// Before calls do just before a request is forwarded, on the request's own
// goroutine: the place for a competing write. It may call the Injector.
func Before(do func(Request)) Fault { return Fault{stage: callingBefore, call: do} }

// After calls do when the server has answered, whatever its Code, and before
// the client hears of it. It may call the Injector.
func After(do func(Request)) Fault { return Fault{stage: callingAfter, call: do} }

// LoseReply lets a write succeed, and gives the client a reset connection in
// place of the reply. A write that the server refuses is left alone.
func LoseReply() Fault {
	return Fault{stage: losingReply, concerns: func(req Request) bool { return req.IsWrite() && req.Code/100 == 2 }}
}

// DelayEvents delivers each event, bookmarks included, d after it arrived. The
// delays do not add up. The snapshot that opens a streaming list is not delayed.
func DelayEvents(d time.Duration) Fault { return Fault{stage: delayingEvent, delay: d} }

// SpaceEvents delivers each event d after the one before, so that a client sees each state of a backlog.
func SpaceEvents(d time.Duration) Fault { return Fault{stage: delayingEvent, delay: d, spaced: true} }

// HoldEvents keeps events, bookmarks included, until the rule is lifted. The
// snapshot that opens a streaming list is not held.
func HoldEvents() Fault { return Fault{stage: holdingEvent} }

// DuplicateEvents delivers each change twice in a row. The snapshot that opens a streaming list is left alone.
func DuplicateEvents() Fault { return Fault{stage: duplicatingEvent} }

// SwallowListEnd drops the bookmark that ends a streaming list's snapshot, as some aggregated servers do.
func SwallowListEnd() Fault { return Fault{stage: swallowingListEnd} }

func answer(refusal func(Request) *apierrors.StatusError) Fault {
	return Fault{stage: answering, refusal: refusal}
}

func streamingRefused() *apierrors.StatusError {
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "ListOptions"}, "",
		field.ErrorList{field.Forbidden(field.NewPath("sendInitialEvents"), "streaming lists are off (injected fault)")})
}

func (r Request) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Resource}
}
