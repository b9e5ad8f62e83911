// Package faults makes an API server misbehave, as seen by one client. It sits
// in the transport of a [rest.Config], so it works for any client and any
// server, in protobuf and JSON, and inside testing/synctest.
//
//	f := faults.New()
//	cfg = f.Wrap(cfg) // for the client under test; keep the original for the test's own requests
//
// # Rules
//
// A rule applies a [Fault] to the requests that a [Match] selects: [Injector.Once],
// a number of [Injector.Times], or [Injector.Always]. Rules may be added and
// lifted at any time, from any goroutine.
//
//	f.Once(faults.Match{Verb: "create", Resource: "pods"}, faults.LoseReply())
//	f.Times(3, faults.Match{Verb: faults.Write, Subresource: "status"}, faults.Conflict())
//	f.Always(faults.Match{Resource: "pods"}, faults.DelayEvents(5*time.Second))
//
//	renewals := f.Always(faults.Match{Verb: "update", Resource: "leases"}, faults.Block())
//	<-renewals.Hit() // one is now waiting
//	renewals.Lift()  // and goes ahead
//
// A rule that never applied proves nothing, so check [Rule.Hits].
//
// On a request's way out, [OnArrival] and [Block] act first. Then the oldest rule that
// answers in the server's place does: [Refuse], [Fail], [Conflict], [Throttle] or
// [RefuseStreamingLists]. If there is none, [StaleLists] and [Before] act and
// the request is forwarded. On the way back come [After] and [LoseReply].
//
// [DelayEvents], [SpaceEvents], [HoldEvents], [DuplicateEvents] and [SwallowListEnd] act on the
// events of matching watches, those already open included, and count events
// instead of requests. They never reorder events.
//
// # Breaking connections
//
// [Injector.CutWatches], [Injector.ExpireWatches] and [Injector.SilenceWatches]
// act once, on what is open. To make a client miss a deletion:
//
//	pods := faults.Match{Resource: "pods"}
//	held := f.Always(pods, faults.HoldEvents())
//	// … delete the Pod …
//	f.ExpireWatches(pods) // held events are lost, and the client must list again
//	held.Lift()
//
// [Injector.Sever] is a crash. To crash right after a write has committed:
//
//	f.Once(faults.Match{Verb: "create", Resource: "secrets"}, faults.After(func(faults.Request) { f.Sever() }))
//
// # Counting requests
//
//	f.ClearLog()
//	// … let the controller run …
//	if writes := f.Requests(faults.Match{Verb: faults.Write}); len(writes) > 0 {
//		t.Errorf("needless writes: %v", writes)
//	}
package faults
