// Package settle is a runtime for Kubernetes controllers in which the obvious
// reconciler is the correct one.
//
// Make a [Manager], [Register] a [Controller] with it, and call [Manager.Run].
// The controller's Reconcile function is called with a [Pass]. It reads what it
// needs with [Get] and [List], states what should exist with [Pass.Ensure], sets
// the object's status, and returns. The runtime does the rest:
//
//   - Reads see your writes. Once a write through a manager has returned, every
//     read through it shows that write or something newer.
//   - What a pass read wakes it. There are no watches to declare.
//   - With nothing to change, nothing is sent, also after a restart.
//   - What a pass returns is what the user sees, as conditions and Events. See
//     [Progressing], [Blocked] and [Stalled].
//   - A bad object, a forbidden kind, a panic or a stuck pass affects only what
//     needs it, and heals without a restart.
//   - Objects are cached compressed and whole, and Secrets only once they are read.
package settle
