// Package store holds the objects of one watch, encoded and compressed, and loses nothing.
//
// A [Store] maps keys to immutable entries. Each [Entry] keeps what lookups need in plain form, and
// the object itself as a delta: against a similar neighbour where there is one, and otherwise against
// a dictionary sampled from the kind. A [HotSet] keeps a bounded number of objects decoded.
//
// A store hears from three sources, and orders them so that a key never goes back in time:
//
//   - The watch reports every change in order, but late.
//   - Writes and live reads run ahead of the watch. The store keeps what they saw, absence included,
//     and ignores the watch until it has caught up.
//   - A list overrides all that was learned before it began, even with lower versions, since etcd may
//     have been restored. Newer things learned since it began override it.
//
// Where versions are not decimal, the latest arrival wins.
package store
