// Package webhook gives a manager typed admission and conversion webhooks.
//
// [Register] defaults and validates a kind, and [RegisterConversion] converts
// between its versions. Every replica serves them, before it has a cache or a
// Lease. "settle generate" writes their configuration from +kubebuilder:webhook
// and +settle:conversion markers.
//
// The manager makes and renews its own certificate, and tells the API server to
// trust it, unless it is given a mounted one; see WebhookCertDir in
// [settle.Options]. Under "settle dev" and settletest.Cluster they need no set-up.
package webhook
